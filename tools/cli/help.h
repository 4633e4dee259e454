#pragma once

#include "portcap/tools/cli/commands.h"

namespace portcap::cli {

inline constexpr const char* kVersion = "portcap 0.1.0";

inline constexpr Help kProgramHelp{
    "portcap", "What each RDMA port can do, what it reaches, and what is broken.",
    R"(Examples:
  portcap demo                      a tour, with no RDMA hardware
  portcap                           one row for each port
  portcap mlx5_0/1 -v               all about one port
  portcap route 192.0.2.7           the port, GID and pkey that reach an address
  portcap doctor                    what is wrong, and how to fix it
  portcap ping 192.0.2.7:7471       connect, move data and verify it
  portcap sim -- ./my_test          run a program on a software fabric
  portcap matrix -- ./my_test       run a program on rxe and siw, in guests

Every command takes --json and --help.
Exit status: 0 done, 1 the answer is no, 2 bad usage or input.)"};

inline constexpr Help kStaticProgramHelp{kProgramHelp.name, kProgramHelp.summary,
                                         R"(Examples:
  portcap                           one row for each port
  portcap doctor                    what is wrong, and how to fix it
  portcap snapshot -o node.json     all that was read, to take away

This static build only reads, so it has no ping, demo, sim or matrix. It does without libibverbs,
which leaves unknown: each port's MTU and read depths, whether InfiniBand needs a GRH, and whether
a device can be opened.

Every command takes --json and --help.
Exit status: 0 done, 1 the answer is no, 2 bad usage or input.)"};

inline constexpr Help kPortsHelp{"ports", "List the ports and what each can do (the default)",
                                 R"(Examples:
  portcap ports -v
  portcap ports mlx5_0/1 --json
  portcap ports --sysroot ./sosreport
  portcap ports --snapshot node7.json
  portcap ports --fabric builtin --host b)"};

inline constexpr Help kRouteHelp{
    "route", "Say which port, GID and pkey reach an address, and why not the others",
    R"(It sends nothing. Examples:
  portcap route 192.0.2.7
  portcap route 192.0.2.7 --from 192.0.2.12
  portcap route fe80::2%eth2
  portcap route ib:fe80::2:c903:f9:bfa1%0x8001
  portcap route 192.0.2.7 --snapshot node7.json
  portcap route 192.0.2.130 --fabric builtin --host a)"};

inline constexpr Help kSnapshotHelp{"snapshot", "Save the ports, addresses and routes as JSON",
                                    R"(Examples:
  portcap snapshot -o node7.json
  portcap snapshot --fabric cluster.toml --host node7
  ssh node7 portcap snapshot | portcap route 192.0.2.9 --snapshot -)"};

inline constexpr Help kDemoHelp{
    "demo", "Tour two simulated hosts: ports, routes, connections and a failover",
    "It needs no RDMA hardware and no root, and sends nothing outside this process."};

inline constexpr Help kSimHelp{"sim", "Run unmodified RDMA programs on a software fabric",
                               R"(Examples:
  portcap sim -- ibv_devinfo
  portcap sim --require-attach -- ./my_tests
  portcap sim --server 'rping -s -C 3' --client 'rping -c -C 3 -v -a $PORTCAP_SERVER_ADDRESS_ROCE'
  portcap sim --fabric cluster.toml --host node7 -- portcap ports

PORTCAP_HOST picks each process's host. The server runs on the first host and the client on the
second; their addresses are in PORTCAP_SERVER_ADDRESS and PORTCAP_CLIENT_ADDRESS, and in the same
names with _INFINIBAND, _ROCE or _IWARP added. The exit status is the command's. A pair passes
only if both sides end well and RDMA traffic passed between them; a server that runs until it is
stopped needs --daemon.)"};

inline constexpr Help kSimControlHelp{"ctl", "Cause a fault, from within a run",
                                      R"(Examples:
  portcap sim ctl port-down mixed0/2 --host b     and: port-up
  portcap sim ctl remove iwarp0                   and: restore
  portcap sim ctl silence b                       and: resume
  portcap sim ctl loss roce 5% --from a           one way
  portcap sim ctl loss roce 1 --larger-than 512   an MTU black hole)"};

inline constexpr Help kMatrixHelp{
    "matrix", "Run built-in scenarios, or your program, on real kernels in guests",
    R"(Examples:
  portcap matrix --html report.html            every built-in scenario
  portcap matrix --kernel 6.12 --device siw --scenario connect,reject
  portcap matrix -- ./my_test                  your program, on rxe and on siw
  portcap matrix --server 'rping -s -C 3 -a $PORTCAP_SERVER_ADDRESS' \
                 --client 'rping -c -C 3 -a $PORTCAP_SERVER_ADDRESS'
  portcap matrix shell --device mixed          look around in a guest

Your program finds its cell in PORTCAP_DEVICE, PORTCAP_PORT, PORTCAP_GID_INDEX, PORTCAP_NETDEV,
PORTCAP_ADDRESS, PORTCAP_SERVER_ADDRESS, PORTCAP_CLIENT_ADDRESS and PORTCAP_SERVICE (a free port).)"};

}  // namespace portcap::cli
