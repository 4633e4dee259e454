#!/bin/bash
# pack_initramfs.sh OUT WORK RELEASE MODULES_DIR strip|keep
#
# Writes OUT/initramfs and OUT/release, and adds to OUT/missing. Modules come
# from WORK/built and MODULES_DIR. `strip` drops their type information, which is
# slow to check under emulation, and with it the signatures some kernels insist on.

# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

readonly out=$1 work=$2 release=$3 modules=$4 treatment=$5
readonly stage=$work/initramfs
readonly staged_modules=$stage/lib/modules/$release

# Each entry is MODULE:KERNEL_OPTION.
readonly REQUIRED=(virtio_pci:VIRTIO_PCI virtio_console:VIRTIO_CONSOLE 9p:9P_FS
  9pnet_virtio:NET_9P_VIRTIO overlay:OVERLAY_FS configfs:CONFIGFS_FS
  ib_uverbs:INFINIBAND_USER_ACCESS rdma_ucm:INFINIBAND_ADDR_TRANS)
readonly OPTIONAL=(rdma_rxe:RDMA_RXE siw:RDMA_SIW ib_ipoib:INFINIBAND_IPOIB
  ib_umad:INFINIBAND_USER_MAD virtio_net:VIRTIO_NET dummy:DUMMY veth:VETH 8021q:VLAN_8021Q
  macvlan:MACVLAN ipvlan:IPVLAN bonding:BONDING vrf:NET_VRF)
# Taken when present and not missed otherwise: what some kernels load by alias
# instead of naming it as a dependency, and conveniences for users' programs.
readonly EXTRA=(crc32_generic crc32c_generic ipv6 unix af_packet bridge tun sch_netem
  tcp_diag nvmet_rdma)

declare -A file_of  # By module name. Empty for a module that is built in.
declare -A is_staged

index_modules() {
  local path name
  while read -r path; do
    name=${path##*/} name=${name%.ko*}
    [[ $path == /* ]] || path=
    file_of[${name//-/_}]=$path
  done < <(
    find "$modules" "$work/built" -regextype posix-extended -regex '.*\.ko(\.(xz|zst|gz))?' | sort
    cat "$modules/modules.builtin"
  )
}

has_module() { [[ -v file_of[$1] ]]; }

# The host decompresses once, so that no guest has to.
decompress() {
  local tool package
  case $1 in
    *.xz) tool=xz package=xz-utils ;;
    *.zst) tool=zstd package=zstd ;;
    *.gz) tool=gzip package=gzip ;;
    *) cat "$1" && return ;;
  esac
  command -v "$tool" >/dev/null || die "this host lacks $tool" "run: sudo apt-get install $package"
  "$tool" -dc <"$1"
}

check_release() {
  local vermagic
  vermagic=$(modinfo -F vermagic "$1")
  [[ ${vermagic%% *} == "$release" ]] ||
    die "the image is Linux $release, but ${1##*/} is for ${vermagic%% *}" "name the modules that belong to the image"
}

# Following dependencies by hand reads some fifty modules; depmod would read thousands.
stage_module() {
  local name=${1//-/_} dependency
  local file=$staged_modules/$name.ko
  has_module "$name" || die "$modules lacks $name, which another module needs" "install all of the kernel's modules"
  [[ -n ${file_of[$name]} && ! -v is_staged[$name] ]] || return 0
  is_staged[$name]=1

  decompress "${file_of[$name]}" >"$file"
  check_release "$file"
  [[ $treatment == keep ]] || objcopy --strip-debug --remove-section=.BTF "$file"
  for dependency in $(modinfo -F depends "$file" | tr , ' '); do
    stage_module "$dependency"
  done
}

stage_modules() {
  local entry lacking=()
  for entry in "${REQUIRED[@]}"; do
    has_module "${entry%:*}" || lacking+=("CONFIG_${entry#*:}")
  done
  ((${#lacking[@]} == 0)) ||
    die "Linux $release lacks modules that every guest needs" "build it with ${lacking[*]}"
  for entry in "${OPTIONAL[@]}"; do
    has_module "${entry%:*}" || echo "${entry%:*}: this kernel was built without CONFIG_${entry#*:}"
  done >>"$out/missing"

  for entry in "${REQUIRED[@]}" "${OPTIONAL[@]}" "${EXTRA[@]}" portcap_mixed; do
    if has_module "${entry%:*}"; then stage_module "${entry%:*}"; fi
  done
}

# busybox reads only depmod's text files.
write_module_index() {
  cp "$modules/modules.builtin" "$staged_modules/"
  touch "$staged_modules"/modules.{order,builtin.modinfo}
  depmod --basedir "$stage" --config /dev/null "$release"
  rm "$staged_modules"/modules.{*.bin,symbols}
}

stage_programs() {
  local guest applet
  guest=$(dirname "$0")/guest
  install -D "$(command -v busybox)" "$stage/bin/busybox"
  for applet in $(busybox --list); do
    [[ $applet == busybox ]] || ln -s busybox "$stage/bin/$applet"
  done
  install "$guest"/{init,run_job,modprobe} "$stage/"
  install -D -m 644 "$guest/modprobe.conf" "$stage/etc/modprobe.d/portcap.conf"
}

say "packing the initramfs"
umask 022
mkdir -p "$staged_modules" "$stage"/{dev,proc,host,scratch,new}
index_modules
stage_modules
write_module_index
stage_programs
# Uncompressed: reading it costs the host less than inflating it would cost the guest.
(cd "$stage" && find . | sort | cpio --quiet --create --format=newc --owner=0:0) >"$out/initramfs"
echo "$release" >"$out/release"
