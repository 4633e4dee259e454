#!/bin/bash
# unpack_image.sh IMAGE ELF
#
# Extracts the kernel proper from one of Debian's boot images. QEMU starts it at
# its PVH entry point, which spares every boot an emulated decompression.

# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

readonly image=$1 elf=$2

# field OFFSET SIZE: a number from the setup header of the x86 boot protocol.
field() { od -An -tu"$2" -j $(($1)) -N "$2" "$image"; }

setup_sectors=$(field 0x1f1 1)
start=$(((setup_sectors + 1) * 512 + $(field 0x248 4)))
# The payload ends in four bytes of its own length, which no decompressor expects.
length=$(($(field 0x24c 4) - 4))

case $(od -An -tx1 -j "$start" -N2 "$image") in
  ' fd 37') decompressor=xz ;;
  ' 28 b5') decompressor=zstd ;;
  *) exec cp "$image" "$elf" ;; # Slower to boot, but just as good.
esac
dd if="$image" bs=1M iflag=skip_bytes,count_bytes skip="$start" count="$length" status=none |
  "$decompressor" -dc >"$elf"
