#pragma once

#include "portcap/tools/common/command.h"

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

}  // namespace portcap::cli
