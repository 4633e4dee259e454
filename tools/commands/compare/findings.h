#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "portcap/base/names.h"
#include "portcap/tools/commands/compare/named_snapshot.h"
#include "portcap/tools/common/severity.h"

namespace portcap::compare {

using cli::Severity;

// The hosts that have one value.
struct Side {
  std::string value;
  std::vector<std::string> hosts;

  auto operator<=>(const Side&) const = default;
};

struct Finding {
  std::string id;
  Severity severity = Severity::kError;
  std::string cause;
  std::string remedy;
  std::vector<Side> sides;
  std::vector<std::string> ports;  // Those on the smaller sides.
};

// What cannot talk or will fail between these hosts, the worst first. What is an error between two
// hosts alone is an error among any others, unless a note says that pairs were left untried.
std::vector<Finding> FindConflicts(std::span<const NamedSnapshot> members);

}  // namespace portcap::compare
