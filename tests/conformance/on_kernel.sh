#!/bin/bash
# Runs the suite on rxe and siw, and fails unless they still give what is recorded. Inside a guest:
#
#   portcap matrix --kernel 6.12 --device none --artifacts DIR -- tests/conformance/on_kernel.sh SUITE
#
# To record anew, copy rxe.txt and siw.txt from DIR.
set -eu

readonly SUITE=${1:?give the path of the suite} RECORDED=${0%/*}/expected
[[ -x /run/portcap/modprobe ]] || { echo "$0 changes the network, so it runs only in a guest" >&2 && exit 2; }

# check DRIVER ADDRESS
check() {
  ip -batch - <<END
link add $1-net type dummy
address add $2/24 dev $1-net
link set $1-net up
END
  rdma link add "${1}0" type "$1" netdev "$1-net"
  "$SUITE" "$2" >"$PORTCAP_ARTIFACTS/$1.txt" || status=1
  diff -U0 "$RECORDED/$1.txt" "$PORTCAP_ARTIFACTS/$1.txt" || status=1
}

status=0
check rxe 198.51.100.1
check siw 203.0.113.1
exit $status
