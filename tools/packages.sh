# shellcheck shell=bash
# The Debian packages that each job needs, and how to get them. Sourced by the scripts beside it.
# shellcheck disable=SC2034 # The lists are for the scripts that source this.

readonly BUILD_PACKAGES=(
  bazel-bootstrap g++ pkg-config ibverbs-providers libcli11-dev libfmt-dev libibverbs-dev
  libisal-dev libnl-3-dev librdmacm-dev libtomlplusplus-dev libxxhash-dev nettle-dev
  nlohmann-json3-dev
)
# To prepare guests, and for the host's programs that run in them.
readonly LAB_PACKAGES=(
  qemu-system-x86 busybox-static binutils cpio gcc-12 kmod libelf1 make xz-utils zstd iproute2
  rdmacm-utils
)
readonly BENCH_PACKAGES=(ibverbs-utils libfabric-bin perftest strace ucx-utils)
readonly TEST_PACKAGES=(
  clang-22 clang-format-19 clang-tidy-22 cmake jq libgmock-dev libgtest-dev libxml2-utils mandoc
  infiniband-diags shellcheck tshark zsh "${BENCH_PACKAGES[@]}"
)
readonly PACKAGING_PACKAGES=(debhelper)

# Installs those of the named packages that are missing.
install_packages() {
  local package sources="" missing=() as_root=()
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "There is no apt here. These Debian packages, or their like, are needed: $*" >&2
    command -v bazel >/dev/null || exit 2
    return
  fi
  for package; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  echo "Installing: ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  # One unreachable source need not stop the install.
  "${apt[@]}" update >&2 </dev/null || true
  if [[ ${missing[*]} == *-22* && $(apt-cache policy) != *bookworm-security* ]] &&
    grep -qs '=bookworm$' /etc/os-release; then
    echo "clang 22 is in Debian's security suite, which this system lacks. Using it this once." >&2
    sources=$(mktemp -d) && cp -rL /etc/apt/sources.list.d/. "$sources"
    echo 'deb http://deb.debian.org/debian-security bookworm-security main' >"$sources/portcap.list"
    apt+=(-o "Dir::Etc::SourceParts=$sources")
    "${apt[@]}" update >&2 </dev/null || true
  fi
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >&2 </dev/null || {
    echo "Could not install them. As root, run: apt-get install ${missing[*]}" >&2
    exit 2
  }
  [[ -z $sources ]] || rm -r "$sources"
}
