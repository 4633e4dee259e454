#!/bin/bash
# network.sh BENCH: runs both ends of network.cc, each under `portcap sim` in a namespace of its own.
# shellcheck source-path=SCRIPTDIR
set -euo pipefail

readonly BENCH=$1
source "${0%/*}/../../interop/network.sh"
enter_own_network "$@"

# measure SUITE OPTIONS..., of which the last takes the interface.
measure() {
  "$PORTCAP" sim "${@:2}" theirs -- "$BENCH" target &
  until [[ -n $(ss -Hltn 'sport = 7470') ]]; do sleep 0.01; done
  within ours "$PORTCAP" sim "${@:2}" ours -- "$BENCH" "$1"
  wait $!
}

make_network 4200 # Room for RoCE's largest MTU.
measure roce --roce
measure iwarp --iwarp
measure iwarp-no-crc --no-mpa-crc --iwarp
