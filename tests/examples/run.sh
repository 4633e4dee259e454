#!/bin/bash
# One side of a cell of `portcap matrix`, run from the top of the checkout after a build:
# shellcheck disable=SC2317 # The last line calls the roles.
#
#   run.sh each       every example, over the cell's port
#   run.sh failover   the file copy, from the cell's fabric to another: see second_fabric
#   run.sh pipe       PORTCAP_PIPE_MB through the pipe over all fabrics, under faults at both ends
set -euo pipefail

readonly BIN=bazel-bin/examples SIZE=3000001
scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill 2>/dev/null; rm -rf "$scratch"' EXIT

# at ADDRESS N: the endpoint of the N-th server.
at() { echo "[$1]:$((PORTCAP_SERVICE + $2))"; }

contents() { head -c $SIZE <(seq $SIZE); }

# The client starts as soon as any one server listens.
once_listening() {
  for _ in $(seq 100); do
    "$@" 2>"$scratch/errors" && return
    grep -q 'nothing listens' "$scratch/errors" || break
    sleep 0.2
  done
  cat "$scratch/errors" >&2 && return 1
}

each_server() {
  $BIN/echo/echo_server ":$PORTCAP_SERVICE" &
  $BIN/epoll_server/epoll_server ":$((PORTCAP_SERVICE + 1))" &
  $BIN/file_copy/serve_file ":$((PORTCAP_SERVICE + 2))" < <(contents) &
  $BIN/c_program/read_greeting serve "$PORTCAP_ADDRESS" $((PORTCAP_SERVICE + 3)) &
  $BIN/kv/kv --listen ":$((PORTCAP_SERVICE + 4))" &
  $BIN/upload/upload --listen ":$((PORTCAP_SERVICE + 5))" &
  wait
}

expect_echo() {
  [[ $(once_listening $BIN/echo/echo_client "$(at "$PORTCAP_SERVER_ADDRESS" "$1")" "$2") == "$2" ]]
}

each_client() {
  local client clients=()
  expect_echo 0 "one client"
  expect_echo 0 "and the next"
  for client in 1 2 3 4; do
    expect_echo 1 "client $client of four at once" &
    clients+=($!)
  done
  for client in "${clients[@]}"; do wait "$client"; done
  once_listening $BIN/file_copy/fetch_file "$(at "$PORTCAP_SERVER_ADDRESS" 2)" | cmp - <(contents)
  once_listening $BIN/c_program/read_greeting fetch "$PORTCAP_SERVER_ADDRESS" $((PORTCAP_SERVICE + 3))
  once_listening $BIN/c_program/ask "$(at "$PORTCAP_SERVER_ADDRESS" 4)" 'set key C' | grep -x C
  $BIN/kv/kv "$(at "$PORTCAP_SERVER_ADDRESS" 4)" <<<'add key ++' | grep -x C++
  once_listening $BIN/upload/upload "$(at "$PORTCAP_SERVER_ADDRESS" 5)" hello
  # Last, since it pulls the cable. Its own test runs it on the software fabric.
  [[ $PORTCAP_KERNEL == sim ]] || examples/sweep/check.sh $BIN/sweep/sweep
}

second_address() { echo "198.51.100.${1##*.}"; }

# The software fabric has those addresses already, on RoCE. A guest gets siw on
# a second cable.
second_fabric() {
  [[ $PORTCAP_KERNEL != sim ]] || return 0
  echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
  ip -batch - <<END
link add lab1 type veth peer name switch-lab1
link set switch-lab1 master switch up
link set lab1 up
address add $(second_address "$PORTCAP_ADDRESS")/24 dev lab1
END
  rdma link add siw0 type siw netdev lab1
}

cut_link() {
  if [[ $PORTCAP_KERNEL == sim ]]; then
    "$PORTCAP" sim ctl port-down "$PORTCAP_DEVICE/$PORTCAP_PORT"
  else
    bash "$PORTCAP_RIG" cable down
  fi
}

failover_server() {
  second_fabric
  $BIN/file_copy/serve_file ":$PORTCAP_SERVICE" < <(contents) &
  wait
}

# The pipe holds the copy back, so the link is cut when it is a third done.
failover_client() {
  local second=siw0/1 other
  other=$(second_address "$PORTCAP_SERVER_ADDRESS")
  [[ $PORTCAP_KERNEL != sim ]] || second=mixed0/2
  second_fabric
  $BIN/file_copy/fetch_file "$(at "$PORTCAP_SERVER_ADDRESS" 0),$(at "$other" 0)" 2>"$scratch/log" |
    { head -c $((SIZE / 3)) && cut_link >&2 && cat; } >"$scratch/copy" || :
  cat "$scratch/log"
  [[ $(sha256sum <"$scratch/copy") == $(contents | sha256sum) ]]
  grep -qx "from byte 0 over $PORTCAP_DEVICE/$PORTCAP_PORT" "$scratch/log"
  tail -1 "$scratch/log" | grep -qx "from byte [1-9][0-9]* over $second"
}

# Its period is odd, so bytes that are out of place by any power of two differ.
stream() { head -c "${PORTCAP_PIPE_MB}MB" <(yes "$(seq -s , 20011)."); }

# for_a_moment PORT_OR_DEVICE: pulls that cable, or removes that device, and puts it back.
for_a_moment() {
  local undo
  case $PORTCAP_KERNEL,$1 in
    sim,*/*) "$PORTCAP" sim ctl port-down "$1" && undo="$PORTCAP sim ctl port-up $1" ;;
    sim,*) "$PORTCAP" sim ctl remove "$1" && undo="$PORTCAP sim ctl restore $1" ;;
    *,siw0/1) ip link set switch-lab1 down && undo='ip link set switch-lab1 up' ;;
    *,*/1) bash "$PORTCAP_RIG" cable down && undo="bash $PORTCAP_RIG cable up" ;;
    *,siw0) rdma link delete siw0 && undo='rdma link add siw0 type siw netdev lab1' ;;
    *) rdma link delete "$1" && undo="rdma link add $1 type rxe netdev $PORTCAP_NETDEV" ;;
  esac
  sleep 0.05
  $undo
}

# Passes the stream on, and causes each fault beside one part of it. The two ends take turns.
under_faults() {
  local faults=(mixed0/1 iwarp0/1 mixed0/2 mixed0 iwarp0) fault part
  [[ $PORTCAP_KERNEL == sim ]] || faults=("$PORTCAP_DEVICE/1" siw0/1 "$PORTCAP_DEVICE" siw0)
  part=$((PORTCAP_PIPE_MB * 1000000 / (2 * ${#faults[@]} + 2)))
  pass() { dd bs=1M iflag=fullblock,count_bytes count="$part" status=none; }
  [[ $PORTCAP_ROLE == client ]] || pass
  for fault in "${faults[@]}"; do
    pass
    for_a_moment "$fault" </dev/null >&2 &
    pass
    wait $!
  done
  cat
}

pipe_server() {
  local rails=3
  [[ $PORTCAP_KERNEL == sim ]] || rails=2
  second_fabric
  $BIN/pipe/pipe --listen ":$PORTCAP_SERVICE" 2>"$scratch/rails" | under_faults | cmp - <(stream) ||
    echo failed >>"$scratch/rails"
  cat "$scratch/rails"
  if grep -qx failed "$scratch/rails"; then return 1; fi
  # Each rail has carried data, failed and come back.
  (($(grep -cE ' [1-9][0-9]{6,} bytes received, ([2-9]|[1-9][0-9]+) failures' "$scratch/rails") == rails))
}

pipe_client() {
  second_fabric
  stream | under_faults |
    $BIN/pipe/pipe "$(at "$PORTCAP_SERVER_ADDRESS" 0),$(at "$(second_address "$PORTCAP_SERVER_ADDRESS")" 0)"
}

"$1_$PORTCAP_ROLE"
