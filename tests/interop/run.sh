#!/bin/bash
# Runs other people's programs with `portcap sim --roce` or `--iwarp` at one end, as an ordinary user.
#
#   run.sh RESULTS PEER
#
# PEER, the other end, is sim-roce or sim-iwarp; or, in a guest with no device, rxe or siw.
# shellcheck disable=SC2317 # The cases are called through `check`.
# shellcheck disable=SC2016 # Each side's own shell expands its command.
# shellcheck source-path=SCRIPTDIR
set -uo pipefail

RESULTS=$(realpath "$1")
readonly RESULTS PEER=$2 PORTCAP=${PORTCAP:-$PWD/bazel-bin/tools/portcap}
source "${0%/*}/../cases.sh"
source "${0%/*}/network.sh"
if [[ $PEER != sim-* && ! -x /run/portcap/modprobe ]]; then
  echo "$PEER as the peer changes the whole machine's settings; run this in a guest of portcap matrix" >&2
  exit 2
fi
enter_own_network "$@" || { check "$PEER" skip "this machine allows no network namespace"; exit; }
make_network 1500
cp "${PORTCAP%/tools/portcap}"/tests/interop/{endings,nvme_host,keep_event_channel.so,late_second_call.so} "$bin"
readonly RPING="LD_PRELOAD=$bin/keep_event_channel.so:\$LD_PRELOAD rping"
export PATH=$bin:$PATH HOME=/tmp

case $PEER in
  rxe | sim-roce) readonly PROTOCOL=roce ;;
  *) readonly PROTOCOL=iwarp ;;
esac
LIMIT=30s
if [[ $PEER != sim-* ]]; then
  LIMIT=2m
  find /etc/libibverbs.d -name '*.driver' ! -name "$PEER.driver" -delete # The others only cost time.
  rdma link add "${PEER}0" type "$PEER" netdev theirs || exit
fi
options=() family=IPV4 number=20000 largest=$((8 << 20))

# start SIDE SERVER'S_SIDE COMMAND: in the background and in a session of its own, whose id it leaves
# in a file. The command gets the server's address as $A and $A4, a port number as $P, and its GID index as $G.
start() {
  local -n addresses=$family
  local under=() gid=1
  [[ $1 == theirs && $PEER != sim-* ]] ||
    under=("${unprivileged[@]}" portcap sim "--$PROTOCOL" "$1" "${options[@]}" --require-attach --)
  [[ $family == IPV4 ]] || gid=2
  A=${addresses[$2]} A4=${IPV4[$2]} P=$number G=$gid within "$1" setsid --wait bash -c 'echo $$ >session && exec "$@"' - \
    timeout "$LIMIT" "${under[@]}" bash -c "$3" &
}

# pair SERVER'S_SIDE CLIENT'S_SIDE SERVER CLIENT: leaves each one's output, errors and status in files.
pair() {
  local server status=0
  start "$1" "$1" "$3" >server.out 2>server.err
  server=$!
  until [[ -s session ]]; do sleep 0.01; done
  mv session server.session
  await_idle "$(<server.session)"
  start "$2" "$1" "$4" >client.out 2>client.err
  wait $! || status=$?
  echo $status >client.status
  ((status == 0 || status == 128 + 9)) || pkill -s "$(<server.session)" || true
  status=0
  wait $server || status=$?
  echo $status >server.status
  rm session
  tail -n 12 {server,client}.{out,err}
}

other() { if [[ $1 == ours ]]; then echo theirs; else echo ours; fi; }

# passes SERVER'S_SIDE SERVER CLIENT
passes() {
  pair "$1" "$(other "$1")" "$2" "$3"
  [[ $(<server.status) == 0 && $(<client.status) == 0 ]]
}

# both_ways NAME COMMAND...: a case for each side as the server, which is the command's first argument.
both_ways() {
  local side
  for side in ours theirs; do
    ((number += 1))
    check "$PEER: $1, served by $side" "$2" $side "${@:3}"
    [[ $PEER != sim-* ]] || break
  done
}

# perftest NAME OPTIONS. It gives up on a machine whose clock it finds unsteady, unless given -F.
perftest() {
  local command="$1 -F -p \$P $2"
  both_ways "$1 $2$label" passes "$command" "LD_PRELOAD=$bin/late_second_call.so:\$LD_PRELOAD $command \$A"
}

# It finds its peer over IPv4, whichever GID it then uses.
pingpong() {
  local command="ibv_$1_pingpong -g \$G -p \$P -e -c -n 20 -s $2"
  both_ways "ibv_$1_pingpong$label" passes "$command" "$command \$A4"
}

rping() {
  local command="$RPING -V -C 5 -S 60000 -a \$A -p \$P"
  both_ways "rping$label" passes "$command -s" "$command -c"
}

rstream() {
  local command='rstream -T v -T b -C 4 -I 2 -S 200000 -p $P'
  both_ways "rstream$label" passes "$command -b \$A" "$command -s \$A"
}

reliable_programs() {
  local test
  rping
  rstream
  for test in send write read; do
    [[ $PROTOCOL == iwarp ]] || perftest "ib_${test}_bw" "-x \$G -n 5 -s $largest"
    [[ $PROTOCOL == roce ]] || perftest "ib_${test}_bw" "-R -n 5 -s $largest"
    perftest "ib_${test}_lat" '-R -n 20 -s 100'
  done
  [[ $PROTOCOL == roce ]] || return 0
  both_ways "ucmatose$label" passes 'ucmatose -c 3 -S 5000 -b $A -p $P' 'ucmatose -c 3 -S 5000 -s $A -p $P'
  # Each side exits at its last completion, so it could not repeat a last acknowledgement that is lost.
  [[ $label == *loss* ]] || pingpong rc 20000
  perftest ib_atomic_bw '-x $G -n 200 -A FETCH_AND_ADD'
  perftest ib_atomic_lat '-x $G -n 20 -A CMP_AND_SWAP'
}

unreliable_programs() {
  both_ways "udaddy$label" passes 'udaddy -b $A' 'udaddy -s $A'
  pingpong uc 20000
  pingpong ud 1000
}

# impair NETEM_OPTIONS: both directions, and each packet rather than each batch of the kernel's.
impair() {
  local side
  for side in theirs ours; do
    within $side ip link set $side gso_max_segs 1
    within $side tc qdisc replace dev $side root netem limit 100000 "$@" || return
  done
}

# Each end prints the same, whether the other is ours or the kernel's, as between two of the kernel's.
ends_alike() {
  local side commands=("endings server \$A \$P $2" "endings client \$A \$P $2")
  mkdir kernels && cd kernels && pair theirs theirs "${commands[@]}" && cd ..
  number=$((number + 1000))
  pair "$1" "$(other "$1")" "${commands[@]}"
  for side in server client; do
    has RDMA_CM_EVENT <$side.out
    diff kernels/$side.out $side.out
    diff kernels/$side.status $side.status
  done
}

nvme_target() {
  local root=/sys/kernel/config/nvmet name=nqn.2014-08.org.example:target
  /run/portcap/modprobe nvmet_rdma || skip "this kernel has no nvmet-rdma"
  [[ -d $root ]] || mount -t configfs none /sys/kernel/config
  mkdir $root/subsystems/$name $root/ports/1
  echo 1 >$root/subsystems/$name/attr_allow_any_host
  echo rdma >$root/ports/1/addr_trtype
  echo ipv4 >$root/ports/1/addr_adrfam
  echo "${IPV4[theirs]}" >$root/ports/1/addr_traddr
  echo 4420 >$root/ports/1/addr_trsvcid
  ln -s $root/subsystems/$name $root/ports/1/subsystems/
  start ours theirs "nvme_host \$A $name" >host.out
  wait $!
  has '^model: Linux' <host.out
}

port_is_taken() {
  local holder_name="the kernel's rxe driver" status=0
  if [[ $PEER == sim-roce ]]; then
    holder_name='sim-hub \(process [0-9]+\)'
    portcap sim --roce theirs -- env -u LD_PRELOAD -u PORTCAP_SIM portcap sim --roce theirs -- true 2>err || status=$?
  else
    portcap sim --roce theirs -- true 2>err || status=$?
  fi
  ((status != 0))
  has "UDP port 4791 of ${IPV4[theirs]} is taken by $holder_name" <err
  has '^remedy: ' <err
}

listens_only_where_told() {
  local look='rping -s -a :: -p 7000 & sleep 0.5; ss -Hlntu; kill $!'
  ip link add name other type bridge && ip address add 198.51.100.1/24 dev other && ip link set other up
  portcap sim -- bash -c "$look" >nowhere
  portcap sim "--$PROTOCOL" theirs -- bash -c "$look" >told
  ip link delete other
  cat nowhere told
  [[ ! -s nowhere ]]
  has "${IPV4[theirs]}:(4791|7000)" <told
  ! grep -E '198.51.100.1|(\*|0.0.0.0|\[::\]):[0-9]' told
}

# A connection works amid nonsense from a third party: datagrams, or streams that stay open.
withstands_nonsense() {
  local refused=400
  local flood='for i in {1..500}; do head -c $((1 + RANDOM % 1400)) /dev/urandom >/dev/udp/$A/4791; done'
  [[ $PROTOCOL == roce ]] ||
    flood='for i in {1..600}; do exec {fd}<>/dev/tcp/$A/$P; ((i % 3 == 0)) || head -c 64 /dev/urandom >&$fd; done'
  local command="$RPING -V -C 5 -a \$A -p \$P"
  passes ours "$command -s" "$flood; $command -c"
  if [[ $PROTOCOL == roce ]]; then refused=500; fi
  has " $refused refused packets" <server.err
}

# What has completed arrives, although its sender is killed at once.
keeps_last_words() {
  pair theirs ours 'endings server $A $P last-words' 'endings client $A $P last-words'
  has '^receive: success' <server.out
}

# Linux otherwise lets them grow even while a peer is stopped, until they hold all that was sent.
limit_tcp_buffers() {
  local limit='echo 4096 65536 65536 | tee /proc/sys/net/ipv4/tcp_[rw]mem'
  within ours sh -c "$limit" && within theirs sh -c "$limit"
}

# The server's whole run is stopped in mid-transfer, and then the client is ended.
reports_lost_data() {
  limit_tcp_buffers || skip "/proc/sys is read-only"
  {
    until [[ -s client.out ]]; do sleep 0.01; done
    pkill -STOP -s "$(<server.session)"
    until [[ -e client.status ]]; do sleep 0.1; done
    pkill -CONT -s "$(<server.session)"
  } &
  LIMIT=2m pair theirs ours 'endings server $A $P endless-writes' 'timeout 3 endings client $A $P endless-writes; true'
  has 'bytes of iWARP requests that had completed were lost' <client.err
  [[ $(<client.status) == 1 ]]
}

label=''
reliable_programs
[[ $PROTOCOL == iwarp ]] || unreliable_programs
[[ $PEER == sim-* ]] || largest=$((1 << 20)) # An emulated guest is too slow to repeat the large ones.

label=', IPv6' family=IPV6
rping
[[ $PROTOCOL == iwarp ]] || { pingpong rc 20000 && pingpong ud 1000; }
family=IPV4

if [[ $PROTOCOL == iwarp ]]; then
  label=', no CRC' options=(--no-mpa-crc)
  reliable_programs
  options=()
else
  check "$PEER: the UDP port is taken" port_is_taken
fi
((number += 1))
check "$PEER: the last words of a killed client arrive" keeps_last_words
if [[ $PEER == sim-* ]]; then
  check "$PEER: it listens only where it is told to" listens_only_where_told
  ((number += 1))
  check "$PEER: it withstands nonsense" withstands_nonsense
  ((number += 1))
  [[ $PROTOCOL == roce ]] || check "$PEER: data that a stalled peer never took is reported" reports_lost_data
else
  for ending in reject {client,server}-{disconnects,killed} {write,read}-denied every-operation; do
    both_ways "$ending" ends_alike "$ending"
  done
  check "$PEER: the kernel's NVMe target" nvme_target
fi

if [[ $PROTOCOL == roce ]]; then
  for impairment in 'loss 1%' 'delay 1ms reorder 1%'; do
    label=", $impairment"
    # shellcheck disable=SC2086 # They are several words.
    if impair $impairment; then reliable_programs; else check "$PEER$label" skip "this kernel has no netem"; fi
  done
fi
((failures == 0))
