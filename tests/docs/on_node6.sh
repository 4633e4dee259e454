#!/bin/bash
# on_node6.sh PAGE SCRIPT: under `portcap sim`, runs the script with what its page expects around it.
set -u

serve() { PORTCAP_HOST=node7 "$@" >/dev/null 2>&1 & }

case $1 in
  README.md)
    serve portcap ping --listen :7471
    until portcap ping 192.0.2.7:7471 >/dev/null 2>&1; do sleep 0.05; done
    ;;
  ping.md)
    portcap sim ctl loss rail1 1 --larger-than 1024
    portcap sim ctl port-down mlx5_2/1 --host node7
    serve portcap ping --listen :7471 --manual
    until (: <>/dev/tcp/192.0.2.7/7471) 2>/dev/null; do sleep 0.05; done
    ;;
  env.md)
    serve ib_write_bw -d mlx5_0 -x 3
    # A client that only looked would use it up.
    until PORTCAP_HOST=node7 grep -q ':4853 [0:]* 0A' /proc/net/tcp /proc/net/tcp6; do sleep 0.05; done
    ;;
  tutorial-first-program.md)
    if [[ -x echo_server ]]; then
      serve ./echo_server
      until ./echo_client 192.0.2.7:7471 ready >/dev/null 2>&1; do sleep 0.05; done
    fi
    ;;
  events.md)
    {
      until grep -q '^watching' shown; do sleep 0.05; done
      portcap sim ctl port-down mlx5_1/1 && portcap sim ctl port-up mlx5_1/1
    } &
    ;;
esac
portcap ports >/dev/null # Or `sim` would warn that nothing used the fabric.
bash -c "$2"
