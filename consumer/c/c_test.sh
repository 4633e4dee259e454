#!/bin/bash
# The shared library offers only the API and needs no librdmacm; then the API's tests, on host a.
set -euo pipefail
readonly library=consumer/c/libportcap.so

diff <(grep -oP '^\w.* \Kportcap_\w+(?=\()' consumer/c/portcap.h | sort) \
  <(nm --dynamic --defined-only $library | awk '$2 == "T" || $2 == "W" { print $3 }' | sort)
[[ $(readelf --dynamic $library) != *librdmacm* ]]

PORTCAP=tools/portcap exec tools/portcap sim --require-attach -- consumer/c/portcap_test
