#!/bin/bash
# fetch_debian.sh SERIES ROOT
#
# Unpacks Debian's newest kernel of a series under ROOT, with headers that work
# from there, and prints its release. Debian does not build siw, so its source
# goes to ROOT/siw. Nothing is installed and apt's own state is left alone.

# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

readonly series=$1 root=$2 debs=$2/debs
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
  (cd "$debs" && apt-get "${apt_options[@]}" download "${packages[@]/%/=$version}" >&2)
}

use_fresh_lists() {
  say "fetching fresh package lists"
  rm -rf "$root/apt" "${debs:?}"/*
  mkdir -p "$root/apt/lists/partial"
  # The host's update hooks would try to change the host's files.
  printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$root/apt/no-hooks"
  apt_options+=(-o "Dir::State::Lists=$root/apt/lists" -c "$root/apt/no-hooks")
  # Debian 12 has Linux 6.12 only in its security suite, which debootstrap leaves out.
  if grep -qs '=bookworm$' /etc/os-release && [[ $(apt-cache policy) != *bookworm-security* ]]; then
    cp -rL /etc/apt/sources.list.d "$root/apt/sources"
    echo 'deb http://deb.debian.org/debian-security bookworm-security main' >"$root/apt/sources/portcap.list"
    apt_options+=(-o "Dir::Etc::SourceParts=$root/apt/sources")
  fi
  # An unrelated source may be broken; the download decides whether that matters.
  apt-get "${apt_options[@]}" -o Acquire::Languages=none update >&2 || true
}

unpack_kernel() {
  local deb
  for deb in "$debs"/linux-{image,headers,kbuild}-*.deb; do
    dpkg-deb --fsys-tarfile "$deb" |
      tar -x -C "$root" --exclude='*/kernel/drivers/gpu' --exclude='*/kernel/drivers/media' \
        --exclude='*/kernel/drivers/net/wireless' --exclude='*/kernel/sound'
  done
  # The headers expect to be installed in /usr/src.
  sed -i "s| /usr/src/| $root/usr/src/|" "$root/usr/src/linux-headers-$release/Makefile"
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
download || { use_fresh_lists && download; } ||
  die "apt cannot download Debian's Linux $series" \
    "check the network and that apt has Debian 12's main and security sources, or copy a kernel prepared elsewhere"
say "unpacking Linux $release"
unpack_kernel
unpack_siw
echo "$release"
