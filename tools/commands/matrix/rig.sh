#!/bin/bash
# Builds and changes the network of one cell, inside a guest. The cell is in PORTCAP_* variables.
#
#   rig.sh build STACK IPV4 IPV6   from nothing, or over the last cell's
#   rig.sh link down|up            as an administrator would
#   rig.sh cable down|up
#   rig.sh address delete|add
#   rig.sh failover                pull the cable of the bond's active member
#   rig.sh remove                  the RDMA device
#
# lab0 and lab1 are veths, so that they have a cable. With two guests their far ends and the
# guest's network card are ports of a bridge, which plays the switch.
set -eu

readonly MODPROBE=/run/portcap/modprobe
readonly PKEYS=0xffff,0x8001,0,0x0002 # Two full memberships, a hole, and a limited one.

[[ -x $MODPROBE ]] || { echo "rig.sh changes the network, so it runs only in a guest" >&2 && exit 2; }

on_infiniband() { [[ $PORTCAP_PROTOCOL == infiniband ]]; }

remove_devices() {
  local device
  for device in rxe0 rxe1 siw0; do
    [[ ! -e /sys/class/infiniband/$device ]] || rdma link delete $device
  done
  [[ ! -e /sys/module/portcap_mixed ]] || $MODPROBE -r portcap_mixed
}

# Prints `ip -batch` commands, as do the next two.
remove_links() {
  local link
  for link in bond0 lab0 lab1; do
    [[ ! -e /sys/class/net/$link ]] || echo "link delete $link"
  done
}

add_cable() {
  echo "link add $1 type veth peer name switch-$1"
  echo "link set switch-$1 addrgenmode none"
  echo "link set switch-$1 up"
  [[ $PORTCAP_TOPOLOGY != one-host ]] || return 0
  echo "link set switch-$1 master switch"
}

add_links() {
  if [[ $PORTCAP_TOPOLOGY != one-host && ! -e /sys/class/net/switch ]]; then
    # With ARP, the bridge would answer for the guest's addresses and take their traffic.
    echo "link add switch arp off type bridge mcast_snooping 0"
    printf 'link set %s addrgenmode none\n' switch eth0
    printf 'link set %s up\n' switch "eth0 master switch"
  fi
  add_cable lab0
  case $stack in
    vlan) printf '%s\n' "link set lab0 up" "link add link lab0 name $PORTCAP_NETDEV type vlan id 100" ;;
    bond*)
      add_cable lab1
      # A MAC of its own: on 6.1, siw is lost if its netdev's changes.
      echo "link add bond0 address 02:00:00:00:00:0${ipv4##*.} type bond mode active-backup miimon 50"
      ;;
    *) echo "link set lab0 up" ;;
  esac
}

add_devices() {
  local netdev=lab0 ib_port=$PORTCAP_PORT
  [[ $stack != bond ]] || netdev=bond0
  if [[ $PORTCAP_DEVICE == mixed0 ]]; then
    on_infiniband || ib_port=$((3 - PORTCAP_PORT))
    $MODPROBE portcap_mixed ib_port="$ib_port" netdev=$netdev pkeys=$PKEYS
    [[ -e /sys/module/ib_ipoib ]] || $MODPROBE ib_ipoib
  elif [[ $PORTCAP_TOPOLOGY != "sim-$PORTCAP_ROLE" ]]; then
    rdma link add "$PORTCAP_DEVICE" type "${PORTCAP_DEVICE%0}" netdev $netdev
  fi
  [[ $stack != bond-members ]] || rdma link add rxe1 type rxe netdev lab1
  [[ $stack != pkey-* ]] || ip link set ib0 up
  [[ $stack != pkey-* ]] || ip link add link ib0 name "$PORTCAP_NETDEV" type ipoib pkey "0x${PORTCAP_NETDEV#ib0.}"
}

# A link passes packets only some time after its carrier comes, and IPoIB has none until it has
# joined its partition's broadcast group.
await_up() {
  local link state
  for link; do
    until read -r state <"/sys/class/net/$link/operstate" && [[ $state == up ]]; do sleep 0.05; done
  done
}

first_build() {
  # No waiting for duplicate address detection, and no losing addresses with the link.
  echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
  echo 1 >/proc/sys/net/ipv6/conf/default/keep_addr_on_down
  # Each program would otherwise load a dozen providers for hardware that is not here.
  find /etc/libibverbs.d -name '*.driver' ! -name rxe.driver ! -name siw.driver -delete || true
  $MODPROBE ib_umad || true
  # siw sends its MPA reply just before it starts to receive, and strands a message that comes in
  # between. On a wire without delay, a guest that the host has descheduled loses that race.
  [[ $PORTCAP_TOPOLOGY == one-host ]] || tc qdisc add dev eth0 root netem delay 3ms || true
  : >/run/portcap/rigged
}

build() {
  stack=$1 ipv4=$2 ipv6=$3
  [[ -e /run/portcap/rigged ]] || first_build
  remove_devices
  { remove_links && add_links; } | ip -batch -
  add_devices
  # Only now: members share a MAC, and devices made on them would share a GUID.
  [[ $stack != bond* ]] || printf 'link set %s master bond0\n' lab0 lab1 | ip -batch -
  ip -batch - <<END
link set $PORTCAP_NETDEV up
address add $ipv4/24 dev $PORTCAP_NETDEV
address add $ipv6/64 dev $PORTCAP_NETDEV nodad
END
  [[ $stack == pkey-absent ]] || await_up "$PORTCAP_NETDEV" switch-lab0
}

# set_link NAME down|up: NAME is either end of the cable.
set_link() {
  if on_infiniband; then
    echo "${2/up/active}" >/sys/module/portcap_mixed/parameters/ib_state
  else
    ip link set "$1" "$2"
  fi
  [[ $2 == down ]] || await_up "$PORTCAP_NETDEV" switch-lab0
}

change_address() {
  local length=24
  [[ $PORTCAP_FAMILY == ipv4 ]] || length=64
  ip address "$1" "$PORTCAP_ADDRESS/$length" dev "$PORTCAP_NETDEV"
}

fail_over() {
  local before after
  read -r before </sys/class/net/bond0/bonding/active_slave
  ip link set "switch-$before" down
  until after=$(</sys/class/net/bond0/bonding/active_slave) && [[ $after && $after != "$before" ]]; do
    sleep 0.05
  done
}

case $1 in
  build) build "${@:2}" ;;
  link) set_link "$PORTCAP_NETDEV" "$2" ;;
  cable) set_link switch-lab0 "$2" ;;
  address) change_address "$2" ;;
  failover) fail_over ;;
  remove) remove_devices ;;
  *) echo "rig.sh: unknown action $1" >&2 && exit 2 ;;
esac
