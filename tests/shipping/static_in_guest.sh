#!/bin/bash
# A cell of `portcap matrix`: the static program, alone with /sys and /proc, against the whole one.
set -euxo pipefail

root=$(mktemp -d)
cd "$root"
cp "$1" "$root/portcap"
for folder in sys proc dev; do mkdir "$root/$folder" && mount --rbind "/$folder" "$root/$folder"; done
static() { chroot "$root" /portcap "$@"; }

# All is the same but these, and each of them has its reason.
readonly NEEDS_VERBS='["can_open", "max_mtu", "mtu", "read_depth"]'
same() {
  jq --argjson keys "$NEEDS_VERBS" \
    '.ports[] | delpaths($keys | map([.])) | del(.unknown, .why_not_open, .caps.grh_required)'
}
static --json >static.json
diff <("$PORTCAP" --json | same) <(same <static.json)
jq --exit-status --argjson keys "$NEEDS_VERBS" '.ports | length > 0 and
  all(. as $port | $keys | all($port[.] == null and ($port.unknown[.] | test("without libibverbs"))))' static.json

diff <("$PORTCAP" route "$PORTCAP_ADDRESS" --json) <(static route "$PORTCAP_ADDRESS" --json)
static watch "$PORTCAP_DEVICE/$PORTCAP_PORT" --until active --timeout 5s
static doctor --json >doctor.json || :
jq --exit-status 'any(.not_checked[]; .why | test("without libibverbs"))' doctor.json
