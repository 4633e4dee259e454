#!/bin/bash
# Starts the sweep with a cable out, puts the cable back, and checks what the sweep then says.
# Usage: check.sh SWEEP, under `portcap matrix` or `portcap sim`.
set -euo pipefail

check() {
  local sweep=$1 port=$2 address=$3 output
  cable "$port" down
  "$PORTCAP" watch "$port" --until down --timeout 30s
  output=$(timeout 60 "$sweep" --once "$address" | {
    head -n 2 # The first sweep, after which it is silent until the port is up.
    cable "$port" up >&2
    cat
  })
  echo "$output"
  [[ $output == *"port_up $port:"*"  $address: through $port" ]]
}

if [[ -v PORTCAP_RIG ]]; then
  cable() { bash "$PORTCAP_RIG" cable "$2"; }
  check "$1" "$PORTCAP_DEVICE/$PORTCAP_PORT" "$PORTCAP_ADDRESS"
else
  cable() { "$PORTCAP" sim ctl "port-$2" "$1"; }
  check "$1" mixed0/1 "$PORTCAP_CLIENT_ADDRESS_INFINIBAND"
  check "$1" mixed0/2 "$PORTCAP_CLIENT_ADDRESS_ROCE"
  check "$1" iwarp0/1 "$PORTCAP_CLIENT_ADDRESS_IWARP"
fi
