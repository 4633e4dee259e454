#pragma once

#include <string>
#include <vector>

#include "portcap/addr/host.h"

namespace portcap::compare {

// One of the snapshots that are compared.
struct NamedSnapshot {
  std::string name;                  // Unique among them.
  std::vector<std::string> aliases;  // What a list of hosts may call it.
  Host host;
};

}  // namespace portcap::compare
