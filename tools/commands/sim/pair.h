#pragma once

#include <string>

#include "portcap/tools/commands/sim/children.h"
#include "portcap/tools/commands/sim/sim_run.h"

namespace portcap::sim {

// Two shell commands, and the hosts that they run on.
struct Pair {
  struct Side {
    std::string command;
    std::string host;
  };

  Side server;
  Side client;
  Duration listen_timeout{};
  Duration server_timeout{};  // For the server to end.
  bool daemon = false;        // The server ends only at SIGTERM.
};

struct Ending {
  int status = 0;
  std::string note;  // What the status alone does not say.
};

// Starts the client once the server is ready. Gives the status of the first to fail, or else 0. It
// is an error if the server does not listen or does not end, or if no RDMA traffic joins the two.
Result<Ending> RunPair(const Pair& pair, const SimRun& sim_run, Children& children);

}  // namespace portcap::sim
