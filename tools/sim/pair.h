#pragma once

#include <string>

#include "portcap/tools/sim/children.h"
#include "portcap/tools/sim/stage.h"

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
};

// Starts the client once the server listens. Gives the status of the first to fail, or else 0.
Result<int> RunPair(const Pair& pair, const Stage& stage, Children& children);

}  // namespace portcap::sim
