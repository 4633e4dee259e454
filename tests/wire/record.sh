#!/bin/bash
# Makes the captures in recorded/ anew: what rxe and siw send between two guests on Linux 6.12.
#
#   bazel build //tools:portcap //tests/wire:recorded_peer //tests/interop:endings
#   tests/wire/record.sh [handshakes] [data]
set -euo pipefail
readonly BIN=${BIN:-$PWD/bazel-bin}

# handshakes ROLE and data ROLE: what each guest runs.
handshakes() { "$BIN/tests/wire/recorded_peer" "$1" "$PORTCAP_SERVER_ADDRESS" "$PORTCAP_PROTOCOL"; }

data() {
  local server=()
  "$BIN/tests/interop/endings" "$1" "$PORTCAP_SERVER_ADDRESS" 7471 every-operation
  [[ $PORTCAP_PROTOCOL == roce ]] || return 0
  [[ $1 == server ]] || server=("$PORTCAP_SERVER_ADDRESS")
  for program in 'ibv_uc_pingpong -s 2501' 'ibv_ud_pingpong -s 101'; do
    [[ $1 == server ]] || sleep 10 # The server has yet to start.
    $program -g 1 -n 1 "${server[@]}"
  done
}

# in_client_guest handshakes|data: records iWARP's TCP, or RoCE v2 packets that are or are not for QP 1.
in_client_guest() {
  local capture=$PORTCAP_ARTIFACTS/${PORTCAP_DEVICE%0}_$PORTCAP_FAMILY.pcap filter=tcp dumpcap
  local managing='(udp[12:4] & 0xffffff = 1 or ip6[52:4] & 0xffffff = 1)'
  if [[ $1 == data ]]; then
    capture=${capture%_*}_data.pcap
    managing='udp[12:4] & 0xffffff != 1'
  fi
  [[ $PORTCAP_PROTOCOL == iwarp ]] || filter="udp port 4791 and $managing"
  dumpcap -q -P -i "$PORTCAP_NETDEV" -w "$capture" -f "$filter" &
  dumpcap=$!
  until [[ -e $capture ]]; do sleep 0.1; done
  "$1" client
  sleep 2 # dumpcap is handed packets in batches.
  kill "$dumpcap"
  wait
}

if [[ ${1:-} == --call ]]; then
  "${@:2}"
  exit
fi

script=$(realpath "$0")
artifacts=$(mktemp -d)
trap 'rm -rf "$artifacts"' EXIT
(($# > 0)) || set -- handshakes data
for traffic; do
  families=ipv4,ipv6
  [[ $traffic == handshakes ]] || families=ipv4
  "$BIN/tools/portcap" matrix --kernel 6.12 --device rxe,siw --family $families --topology two-guests \
    --jobs 1 --timeout 5m --artifacts "$artifacts/$traffic" \
    --server "BIN=${BIN@Q} bash ${script@Q} --call $traffic server" \
    --client "BIN=${BIN@Q} bash ${script@Q} --call in_client_guest $traffic"
done
find "$artifacts" -name '*.pcap' ! -name siw_ipv6.pcap -exec install -m 644 {} "$(dirname "$script")/recorded" \;
