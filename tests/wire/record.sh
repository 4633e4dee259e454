#!/bin/bash
# Makes the captures in recorded/ anew: what rxe and siw send between two guests on Linux 6.12.
#
#   bazel build //tools:portcap //tests/wire:recorded_peer
#   tests/wire/record.sh bazel-bin/tools/portcap bazel-bin/tests/wire/recorded_peer
set -euo pipefail

# In the client's guest: all of TCP, and RoCE v2 packets for QP 1.
if [[ $1 == --client ]]; then
  capture=$PORTCAP_ARTIFACTS/${PORTCAP_DEVICE%0}_$PORTCAP_FAMILY.pcap
  dumpcap -q -P -i "$PORTCAP_NETDEV" -w "$capture" \
    -f 'tcp or (udp port 4791 and (udp[12:4] & 0xffffff = 1 or ip6[52:4] & 0xffffff = 1))' &
  dumpcap=$!
  until [[ -e $capture ]]; do sleep 0.1; done
  "$2" client "$PORTCAP_SERVER_ADDRESS" "$PORTCAP_PROTOCOL"
  sleep 2 # dumpcap is handed packets in batches.
  kill "$dumpcap"
  wait
  exit
fi

script=$(realpath "$0")
peer=$(realpath "$2")
artifacts=$(mktemp -d)
trap 'rm -rf "$artifacts"' EXIT

"$1" matrix --kernel 6.12 --device rxe,siw --topology two-guests --jobs 1 --artifacts "$artifacts" \
  --server "${peer@Q} server \$PORTCAP_SERVER_ADDRESS \$PORTCAP_PROTOCOL" \
  --client "bash ${script@Q} --client ${peer@Q}"
find "$artifacts" \( -name 'rxe_*.pcap' -o -name siw_ipv4.pcap \) \
  -exec install -m 644 {} "$(dirname "$script")/recorded" \;
