#!/bin/bash
set -euo pipefail
readonly program=examples/c_program/read_greeting

for protocol in infiniband roce iwarp; do
  address=\$PORTCAP_SERVER_ADDRESS_${protocol^^}
  tools/portcap sim --server "$program serve $address 7471" --client "$program fetch $address 7471" |
    grep "hello over $protocol"

  # One answer, though each transport says it in its own way.
  refusal=$(tools/portcap sim --host b -- bash -c "! $program fetch $address 7471" 2>&1)
  grep '^no_listener: .* nothing listens on RDMA port 7471' <<<"$refusal"
done
