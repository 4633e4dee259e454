#pragma once

#include <string>
#include <vector>

#include "portcap/tools/commands/doctor/facts.h"

namespace portcap::compare {

using doctor::HostFacts;

// One of the snapshots that are compared.
struct NamedSnapshot : HostFacts {
  std::string name;                  // Unique among them.
  std::vector<std::string> aliases;  // What a list of hosts may call it.
};

}  // namespace portcap::compare
