#!/bin/bash
# Keeps sessions busy under faults, and fails if a wrong answer comes or any process grows.
#
#   run.sh RESULTS sim|roce|iwarp SECONDS
#
# sim is the built-in fabric. The others are ports on a real network, between two namespaces.
# shellcheck disable=SC2317 # The functions are called through `check` and by name.
# shellcheck source-path=SCRIPTDIR
set -uo pipefail

SELF=$(realpath "$0")
export PORTCAP=${PORTCAP:-$PWD/bazel-bin/tools/portcap}
readonly SELF TRAFFIC=${PORTCAP%/tools/portcap}/tests/soak/traffic
source "${SELF%/*}/../cases.sh"
source "${SELF%/*}/../interop/network.sh"

pick() { echo "${@:1+RANDOM%$#:1}"; }

# sample NAME PID: a line of the file `samples` each second, for as long as the process lives.
sample() {
  local descriptors key value threads private shared
  while [[ -d /proc/$2/fd ]]; do
    descriptors=("/proc/$2/fd"/*)
    while read -r key value _; do
      [[ $key != Threads: ]] || threads=$value
      [[ $key != RssAnon: ]] || private=$value
      [[ $key != RssShmem: ]] || shared=$value
    done <"/proc/$2/status" || break
    echo "$SECONDS $1 ${#descriptors[@]} $threads $private $shared" >>samples
    sleep 1
  done
}

# repeat FUNCTION: in the background, until this shell ends.
repeat() {
  while kill -0 $$ 2>/dev/null; do "$1" || true; done >/dev/null 2>&1 &
}

# These run under `portcap sim`, whose hub is the shell's parent.

serve() {
  "$TRAFFIC" serve :7000 &
  server=$!
  sample server $server &
}

killed_client() {
  timeout -s KILL "0.$RANDOM" "$TRAFFIC" call "$PEER" 1
  sleep 3
}

call() {
  local client
  "$TRAFFIC" call "$PEER" "$SPAN" &
  client=$!
  sample client $client &
  repeat killed_client
  wait $client
}

killed_rping() {
  local address
  address=$(pick 192.0.2.1 198.51.100.1 203.0.113.1)
  PORTCAP_HOST=a timeout -s KILL "0.$((1 + RANDOM % 2))$RANDOM" rping -s -V -a "$address" &
  sleep 0.05
  timeout -s KILL "0.0$RANDOM" rping -c -V -v -a "$address" 2>&1 | cut -c -14 | uniq >>pings
  wait
  sleep 1
}

fabric_fault() {
  local host words
  host=$(pick a b)
  read -ra words <<<"$(pick "port-down port-up "{mixed0/1,mixed0/2,iwarp0/1} \
    "remove restore "{mixed0,iwarp0} "silence resume $host" "loss loss "{ib,roce})"
  [[ ${words[0]} != loss ]] || words+=(20% 0)
  PORTCAP_HOST=$host "$PORTCAP" sim ctl "${words[0]}" "${words[2]}" "${words[@]:3:1}" && echo >>faults
  sleep "$((RANDOM % 2)).$RANDOM"
  PORTCAP_HOST=$host "$PORTCAP" sim ctl "${words[1]}" "${words[2]}" "${words[@]:4:1}"
  sleep 1
}

both_ends() {
  sample hub $PPID &
  serve
  export PORTCAP_HOST=b
  repeat fabric_fault
  repeat killed_rping
  call && kill $server
}

server_end() {
  sample server-hub $PPID &
  serve
  until [[ -e ended ]]; do sleep 1; done
  kill $server
}

client_end() {
  sample client-hub $PPID &
  call
}

# These run outside it.

nonsense() {
  local to=/dev/tcp/${IPV4[theirs]}/7000
  [[ $KIND == iwarp ]] || to=/dev/udp/${IPV4[theirs]}/4791
  for _ in {1..10}; do head -c $((1 + RANDOM % 1400)) /dev/urandom >"$to"; done
}

network_fault() {
  ip link set theirs down && echo >>faults
  sleep "$((RANDOM % 4)).$RANDOM"
  ip link set theirs up
  sleep 5
  nonsense
}

on_real_network() {
  local server status=0
  "$PORTCAP" sim "--$KIND" theirs -- "$SELF" server_end &
  server=$!
  (sleep 3 && repeat network_fault)
  PEER=${IPV4[theirs]}:7000 within ours "$PORTCAP" sim "--$KIND" ours -- "$SELF" client_end || status=$?
  touch ended
  wait $server && return $status
}

is_flat() { awk -v span="$SPAN" -v count="$PROCESSES" -f "${SELF%/*}/slope.awk" "$@"; }

soak() {
  if [[ $KIND == sim ]]; then
    PEER=192.0.2.1:7000,198.51.100.1:7000,203.0.113.1:7000 "$PORTCAP" sim -- "$SELF" both_ends
    PROCESSES=3
    grep -q '^ping data' pings
    ! grep mismatch pings || fail "rping got wrong data"
  else
    on_real_network
    PROCESSES=4
  fi
  wc -l faults
  cp samples "$RESULTS/$KIND.samples"
  is_flat samples
  # The same check must see a leak of two descriptors in the whole run.
  ! awk -v span="$SPAN" '{ $3 = 9 + int($1 / span * 2.5); print }' samples | is_flat >/dev/null
} > >(tee "$RESULTS/$KIND.txt")

(($# > 1)) || { "$1"; exit; }
RESULTS=$(realpath "$1")
export KIND=$2 SPAN=$3
enter_own_network "$@" || { check "soak: $KIND" skip "this machine allows no network namespace"; exit; }
[[ $KIND == sim ]] || make_network 1500
check "soak: $KIND" soak
cat "$RESULTS/$KIND.txt"
((failures == 0))
