#!/bin/bash
# Prints each key of each JSON document, from runs that fill every list. Run it in an empty directory.
# shellcheck disable=SC2016 # The shells under `sim` expand them.
set -uo pipefail

samples=$(dirname "$0")
export XDG_CONFIG_HOME=$PWD # For ping's token file.

# keys DOCUMENT: of standard input, less those that are data, such as a port's name.
keys() {
  jq --raw-output --arg document "$1" '
    def is_map: IN("unknown", "set", "values", "files", "devices", "arp", "counts", "observed",
      "defaults", "counters", "libraries", "cards", "pci", "qos", "labels");
    paths | select(last | type == "string") | . as $path
    | [range(length) as $i | $path[$i]
        | if type == "number" then "[]"
          elif $i > 0 and ($path[$i - 1] | is_map) or $i > 1 and ($path[$i - 2] | IN("counts", "counters")) then ".*"
          else ".\(.)" end]
    | "\($document) \(add)"'
}

# pair SERVER CLIENT: the options of `portcap ping`, and what each side prints.
pair() {
  portcap sim --server "portcap ping --listen :7471 --once --json $1 >server.json" \
    --client "${3:-:} && portcap ping --json $2 >client.json"
  keys "ping --listen${1:+ $1}" <server.json
}

exec 2>errors.log
stored=(--snapshot "$samples/snapshot_v1.json" --json)
mkdir -p root/sys/class/infiniband/no_ports
portcap --sysroot root --json | keys ports
portcap "${stored[@]}" | keys ports
portcap route 192.0.2.130 --fabric builtin --json | keys route
portcap route 10.0.0.1 --fabric builtin --json | keys route
portcap --json no_such_port | keys failure
portcap doctor --snapshot "$samples/snapshot_with_facts_v1.json" --json | keys doctor
portcap snapshot --snapshot "$samples/snapshot_with_facts_v1.json" | keys snapshot
portcap snapshot "${stored[@]}" | keys snapshot
for command in snapshot topo metrics; do
  portcap $command --snapshot "$samples/snapshot_with_gpus_v1.json" --json | keys $command
done
portcap env nccl --fabric builtin --json | keys env
portcap decode completion 12 --json | keys decode
portcap demo --json | keys demo

portcap snapshot --fabric builtin -o a.json
portcap snapshot --fabric builtin --host b -o b.json
echo '{' >damaged.json
portcap compare a.json "$samples/snapshot_v1.json" --json | keys compare
portcap compare a.json b.json "$samples/snapshot_v1.json" damaged.json --json | keys compare

portcap sim -- sh -c 'portcap watch --json --count 1 2>watch.log &
  until grep -qs watching watch.log; do sleep 0.05; done; portcap sim ctl port-down mixed0/2; wait' | keys watch

pair "" 192.0.2.1:7471 && keys ping <client.json
pair --manual "198.51.100.1:7471 --manual" && keys "ping --manual" <client.json
for mode in --manual --sweep; do
  pair --manual "198.51.100.1:7471 $mode" 'portcap sim ctl loss roce 1 --larger-than 512'
  keys "ping $mode" <client.json
done

portcap matrix list --device sim-ib --json | keys "matrix list"
portcap matrix --device sim-ib --scenario connect,no-listener --family ipv4 --topology one-host -o first.json >/dev/null
jq '.cells[0].outcome = "failed"' first.json >baseline.json
portcap matrix --device sim-ib --scenario connect --family ipv4 --topology one-host --baseline baseline.json --json |
  keys matrix
exit 0
