# shellcheck shell=bash
# Two network namespaces joined by a veth: this one, "theirs", and a new one, "ours". Sourced by a
# script that is root in a namespace or a guest of its own, and has set PORTCAP.
# shellcheck disable=SC2034 # The variables are for the scripts that source this.

declare -rA IPV4=([theirs]=192.0.2.1 [ours]=192.0.2.2) IPV6=([theirs]=2001:db8::1 [ours]=2001:db8::2)

# Starts the calling script again in a new network namespace, unless it is in one or in a guest.
enter_own_network() {
  local user=()
  [[ ! -x /run/portcap/modprobe && -z ${PORTCAP_OWN_NETWORK:-} ]] || return 0
  ((EUID == 0)) || user=(--map-root-user)
  unshare "${user[@]}" --net true || return
  PORTCAP_OWN_NETWORK=1 exec unshare "${user[@]}" --net bash "$0" "$@"
}

# within SIDE COMMAND...
within() { if [[ $1 == ours ]]; then nsenter --target "$holder" --net "${@:2}"; else "${@:2}"; fi; }

# make_network MTU: each side's interface is named as the side is.
make_network() {
  local side
  bin=$(mktemp -d) && chmod 755 "$bin" && cp "$PORTCAP" "$bin/portcap"
  unshare --net sleep infinity >/dev/null 2>&1 &
  holder=$!
  trap 'kill $holder; rm -rf "$bin"' EXIT
  while [[ /proc/$holder/ns/net -ef /proc/self/ns/net ]]; do sleep 0.01; done
  ip link add name theirs type veth peer name ours netns "$holder"
  for side in theirs ours; do
    within $side ip -batch - <<END
link set lo up
address add ${IPV4[$side]}/24 dev $side
address add ${IPV6[$side]}/64 dev $side nodad
link set $side mtu $1 up
END
  done
  until [[ $(ip -brief link show theirs) == *' UP '* && -z $(ip address show tentative) &&
  -z $(within ours ip address show tentative) ]]; do sleep 0.05; done
  # In a user namespace there is no other user to become, but its powers can be left behind.
  unprivileged=(setpriv --reuid 65534 --regid 65534 --clear-groups)
  "${unprivileged[@]}" true 2>/dev/null || unprivileged=(unshare --user)
}

# Waits until no thread of that session has had anything to do for a while, or none is left.
await_idle() {
  local calm=0
  while ((calm < 3)); do
    if [[ $(ps -L -o state= -s "$1") == *[RD]* ]]; then calm=0; else calm=$((calm + 1)); fi
    sleep 0.03
  done
}
