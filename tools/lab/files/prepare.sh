#!/bin/bash
# Turns a kernel into a bootable lab guest, without root and without installing it.
#
#   prepare.sh OUT debian 6.1|6.12|newest
#   prepare.sh OUT custom IMAGE MODULES_DIR
#
# Fills the empty directory OUT with files that can be moved to any machine:
#
#   vmlinuz    for QEMU's -kernel
#   initramfs  for QEMU's -initrd
#   release    what `uname -r` says in the guest
#   missing    a "MODULE: reason" line for each optional module the guest lacks
#
# Progress goes to stderr. On failure its last line is "cause; remedy".

# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

# Each entry is COMMAND:DEBIAN_PACKAGE.
readonly PACK_TOOLS=(busybox:busybox-static cpio:cpio depmod:kmod modinfo:kmod
  objcopy:binutils readelf:binutils)
readonly DEBIAN_TOOLS=(apt-get:apt dpkg-deb:dpkg gcc-12:gcc-12 make:make xz:xz-utils zstd:zstd)

usage() {
  die "bad arguments" "run: prepare.sh OUT debian 6.1|6.12|newest, or prepare.sh OUT custom IMAGE MODULES_DIR"
}

require_tools() {
  local entry tools=() packages=()
  for entry; do
    command -v "${entry%:*}" >/dev/null && continue
    tools+=("${entry%:*}")
    [[ " ${packages[*]} " == *" ${entry#*:} "* ]] || packages+=("${entry#*:}")
  done
  ((${#tools[@]} == 0)) ||
    die "this host lacks ${tools[*]}" "run: sudo apt-get install ${packages[*]}"
  [[ $(readelf --program-headers "$(command -v busybox)") != *INTERP* ]] ||
    die "this host's busybox is linked dynamically" "run: sudo apt-get install busybox-static"
}

# Kbuild cannot work under a path that has spaces or make's special characters.
make_scratch() {
  if [[ $out =~ ^[[:alnum:]/._+@-]+$ ]]; then
    work=$out/work
    mkdir "$work"
  else
    work=$(mktemp -d)
  fi
  trap 'rm -rf "$work"' EXIT
  mkdir "$work/built"
}

# build NAME SOURCE_DIR KERNEL_BUILD_DIR [MAKE_ARG...]: leaves built/NAME.ko, or
# fails with the compiler's messages. The kernel's tree is only read.
build() {
  local name=$1 dir=$work/$1
  say "building $name"
  cp -R "$2" "$dir" && chmod -R u+w "$dir" &&
    MAKEFLAGS='' make --silent --jobs="$(nproc)" --directory="$3" M="$dir" "${@:4}" \
      CONFIG_DEBUG_INFO_BTF_MODULES= KCFLAGS="-g0 -ffile-prefix-map=$work/=" modules >&2 &&
    mv "$dir/$name.ko" "$work/built/"
}

prepare_debian() {
  local series=$1 root=$work/debian release modules
  release=$(sibling fetch_debian.sh "$series" "$root")
  modules=$root/lib/modules/$release

  local headers=$root/usr/src/linux-headers-$release
  local remedy="see the messages above; it needs: sudo apt-get install gcc-12 libelf1"
  # Debian 13 builds its kernels with a compiler that Debian 12 lacks.
  local options=()
  [[ $series != newest ]] || options=(CC=gcc-12 CONFIG_CC_HAS_MIN_FUNCTION_ALIGNMENT= CONFIG_PAHOLE_VERSION=0)
  build siw "$root/siw" "$headers" "${options[@]}" CONFIG_RDMA_SIW=m ||
    die "siw does not build for Linux $release" "$remedy"
  build portcap_mixed "$card_source" "$headers" "${options[@]}" ||
    die "the mixed card does not build for Linux $release" "$remedy"

  # Newer packages keep the image beside the modules.
  local image=$root/boot/vmlinuz-$release
  [[ -f $image ]] || image=$modules/vmlinuz
  sibling unpack_image.sh "$image" "$out/vmlinuz"
  sibling pack_initramfs.sh "$out" "$work" "$release" "$modules" strip
}

# Prints the release that an x86 boot image names in its setup header.
image_release() {
  local image=$1 offset banner
  [[ $(od -An -tx1 -j $((0x202)) -N4 "$image" 2>/dev/null) == ' 48 64 72 53' ]] || # "HdrS"
    die "$image is not an x86 kernel boot image" "name a vmlinuz or arch/x86/boot/bzImage file"
  offset=$(od -An -tu2 -j $((0x20e)) -N2 "$image")
  banner=$(dd if="$image" bs=1 skip=$((0x200 + offset)) count=128 status=none | tr '\0' ' ')
  echo "${banner%% *}"
}

# A custom kernel is still useful without the card, so this only records why not.
try_building_card() {
  local tree=$1/build
  [[ ! -f $1/Makefile ]] || tree=$1 # The modules are still in their build folder.
  if [[ ! -f $tree/Makefile ]]; then
    echo "portcap_mixed: the modules directory has no build tree; install this kernel's headers"
  elif ! command -v make >/dev/null; then
    echo "portcap_mixed: this host lacks make; run: sudo apt-get install make gcc"
  elif ! build portcap_mixed "$card_source" "$tree"; then
    echo "portcap_mixed: it does not build against this kernel's build tree"
  fi >>"$out/missing"
}

prepare_custom() {
  local image=$1 modules=$2 release
  [[ -f $image && -r $image ]] || die "cannot read $image" "name a kernel image that you can read"
  [[ -f $modules/modules.builtin ]] ||
    die "$modules has no modules.builtin" "name a /lib/modules/RELEASE directory, as made by make modules_install, or the folder in which the modules were built"
  modules=$(realpath "$modules")
  release=$(image_release "$image")

  try_building_card "$modules"
  cat "$image" >"$out/vmlinuz"
  sibling pack_initramfs.sh "$out" "$work" "$release" "$modules" keep
}

main() {
  [[ $(uname -m) == x86_64 ]] ||
    die "this host is $(uname -m), and guests run the host's programs on an x86-64 kernel" "use an x86-64 host"
  case $#:${2-}:${3-} in
    3:debian:6.1 | 3:debian:6.12 | 3:debian:newest) require_tools "${PACK_TOOLS[@]}" "${DEBIAN_TOOLS[@]}" ;;
    4:custom:*) require_tools "${PACK_TOOLS[@]}" ;;
    *) usage ;;
  esac
  [[ -d $1 && -w $1 && -z $(ls -A "$1") ]] ||
    die "$1 is not an empty, writable directory" "create one and name it first"

  out=$(realpath "$1")
  card_source=$(dirname "$0")/mixed_card
  make_scratch
  : >"$out/missing"
  "prepare_$2" "${@:3}"
  say "prepared Linux $(<"$out/release") in $SECONDS s"
}

main "$@"
