#!/bin/bash
# fetch_debian.sh SERIES ROOT
#
# Unpacks Debian's newest kernel of a series under ROOT, with headers that work
# from there, and prints its release. Debian does not build siw, so its source
# goes to ROOT/siw. Nothing is installed and apt's own state is left alone.
# The series `newest` is whichever one the backports of Debian 13 have.

# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

readonly root=$2 debs=$2/debs STABLE=trixie
series=$1
# One private cache, so that the package lists are parsed once and not per query.
apt_options=(-qq -o "Dir::Cache=$root/apt" -o Dir::Cache::pkgcache=pkgcache.bin
  -o Acquire::Retries=3 -o "APT::Sandbox::User=$(id -un)")

# dependency PACKAGE PATTERN: prints the first dependency whose whole name matches.
dependency() {
  apt-cache "${apt_options[@]}" depends "$1" 2>/dev/null |
    sed -n 's/^ *|\?Depends: //p' | grep -Ex -m1 "$2"
}

# The series is either an extra of this Debian release or its default kernel.
find_headers() {
  local pattern="linux-headers-${series/./\\.}\.[0-9].*-amd64"
  dependency "linux-headers-$series-amd64" "$pattern" || dependency linux-headers-amd64 "$pattern"
}

# Sets `release`. Fails if the package lists lack the kernel or are out of date.
download() {
  local headers common kbuild version
  headers=$(find_headers) &&
    common=$(dependency "$headers" 'linux-headers-.*-common') &&
    kbuild=$(dependency "$headers" 'linux-kbuild-.*') &&
    version=$(apt-cache "${apt_options[@]}" show --no-all-versions "$headers" | sed -n 's/^Version: //p') ||
    return
  release=${headers#linux-headers-}
  say "downloading Linux $release"
  local packages=("linux-image-$release" "$headers" "$common" "$kbuild" "linux-source-$series")
  # Newer images only depend on the packages that hold them.
  if dependency "linux-image-$release" 'linux-binary-.*' >/dev/null; then
    packages+=(linux-{binary,modules,base}-"$release")
  fi
  (cd "$debs" && apt-get "${apt_options[@]}" download "${packages[@]/%/=$version}" >&2)
}

# use_fresh_lists [SOURCE...]: with those lines of sources.list in place of the host's.
use_fresh_lists() {
  say "fetching fresh package lists"
  rm -rf "$root/apt" "${debs:?}"/*
  mkdir -p "$root/apt/lists/partial"
  # The host's update hooks would try to change the host's files.
  printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$root/apt/no-hooks"
  apt_options+=(-o "Dir::State::Lists=$root/apt/lists" -c "$root/apt/no-hooks")
  if (($# > 0)); then
    printf '%s\n' "$@" >"$root/apt/sources.list"
    apt_options+=(-o "Dir::Etc::SourceList=$root/apt/sources.list" -o Dir::Etc::SourceParts=-
      -o Dir::State::status=/dev/null)
  # Debian 12 has Linux 6.12 only in its security suite, which debootstrap leaves out.
  elif grep -qs '=bookworm$' /etc/os-release && [[ $(apt-cache policy) != *bookworm-security* ]]; then
    cp -rL /etc/apt/sources.list.d "$root/apt/sources"
    echo 'deb http://deb.debian.org/debian-security bookworm-security main' >"$root/apt/sources/portcap.list"
    apt_options+=(-o "Dir::Etc::SourceParts=$root/apt/sources")
  fi
  # An unrelated source may be broken; the download decides whether that matters.
  apt-get "${apt_options[@]}" -o Acquire::Languages=none update >&2 || true
}

# Debian 13 has no Linux 6.1.
download_from_debian_12() {
  use_fresh_lists "deb http://deb.debian.org/debian"{" bookworm","-security bookworm-security"}" main" && download
}

# Sets `series` too. The C library is for the kernel's build tools, which the host's may be too old for.
download_newest() {
  use_fresh_lists "deb http://deb.debian.org/debian $STABLE"{,-backports}" main"
  apt_options+=(--target-release "$STABLE-backports")
  series=$(dependency linux-headers-amd64 'linux-headers-[0-9].*-amd64' | grep -oE '[0-9]+\.[0-9]+' | sed -n 1p) &&
    download && (cd "$debs" && apt-get "${apt_options[@]}" download {libc6,libelf1t64}"/$STABLE" >&2)
}

use_own_libraries() {
  local deb tool libraries=$root/libraries/usr/lib/x86_64-linux-gnu
  for deb in "$debs"/lib*.deb; do dpkg-deb --extract "$deb" "$root/libraries"; done
  for tool in "$root"/usr/lib/linux-kbuild-*/{scripts/mod/modpost,tools/objtool/objtool}.real-*; do
    mv "$tool" "$tool.elf"
    printf '#!/bin/sh\nexec %s/ld-linux-x86-64.so.2 --library-path %s %s.elf "$@"\n' \
      "$libraries" "$libraries" "$tool" >"$tool"
    chmod +x "$tool"
  done
}

unpack_kernel() {
  local deb
  for deb in "$debs"/linux-*.deb; do
    [[ $deb != */linux-source-* ]] || continue
    dpkg-deb --fsys-tarfile "$deb" |
      tar -x -C "$root" --exclude='*/kernel/drivers/gpu' --exclude='*/kernel/drivers/media' \
        --exclude='*/kernel/drivers/net/wireless' --exclude='*/kernel/sound'
  done
  # The headers expect to be installed in /usr/src.
  sed -i "s|\([ =]\)/usr/src/|\1$root/usr/src/|" "$root/usr/src/linux-headers-$release/Makefile"
  # Newer packages keep their modules under /usr.
  [[ -d $root/lib/modules ]] || ln -s usr/lib "$root/lib"
}

# tar stops once it is past the directory, which spares decompressing half the
# source but breaks the pipe behind it. So only the result is checked.
unpack_siw() {
  local tree=linux-source-$series
  local siw=$tree/drivers/infiniband/sw/siw
  dpkg-deb --fsys-tarfile "$debs/$tree"_*.deb 2>/dev/null |
    tar -xO "./usr/src/$tree.tar.xz" 2>/dev/null | xz -d -T0 |
    tar -x -C "$root" --occurrence "$siw" || true
  [[ -s $root/$siw/siw_verbs.h ]] ||
    die "cannot unpack siw from $tree" "see the lines above, and check that the disk has 2 GB free"
  mv "$root/$siw" "$root/siw"
}

mkdir -p "$debs" "$root/apt"
if [[ $1 == newest ]]; then
  download_newest ||
    die "apt cannot download the kernel of Debian's $STABLE-backports" \
      "check the network and that debian-archive-keyring is up to date, or copy a kernel prepared elsewhere"
else
  download || { use_fresh_lists && download; } || download_from_debian_12 ||
    die "apt cannot download Debian's Linux $series" \
      "check the network and that debian-archive-keyring is up to date, or copy a kernel prepared elsewhere"
fi
say "unpacking Linux $release"
unpack_kernel
[[ $1 != newest ]] || use_own_libraries
unpack_siw
echo "$release"
