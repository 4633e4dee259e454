#!/bin/bash
# pyverbs.sh DEVICE GID_INDEX [TEST...]: runs rdma-core's own tests, from python3-pyverbs, and lists
# those that pass. It fails if any does. Their log goes to stderr.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r /usr/share/doc/rdma-core/tests "$work"
cd "$work"
find . -name '*.gz' -exec gunzip {} +
/usr/bin/python3 tests/run_tests.py --dev "$1" --port 1 --gid "$2" -v "${@:3}" 2>&1 |
  awk '{ print >"/dev/stderr" } /^test_.* \(/ { name = $2 } /(^| )ok$/ { print name }'
