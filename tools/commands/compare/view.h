#pragma once

#include <string>
#include <vector>

#include "portcap/base/json.h"
#include "portcap/tools/commands/compare/differences.h"
#include "portcap/tools/commands/compare/findings.h"

namespace portcap::compare {

struct Comparison {
  std::vector<std::string> hosts;
  bool over_time = false;               // They are two snapshots of one host.
  std::vector<Difference> differences;  // If there are two.
  std::vector<Group> groups;            // Unless over time.
  std::vector<Finding> findings;        // Likewise.
  std::vector<std::string> silent;
};

// Long lists are cut, and say so. The JSON has all.
std::string Render(const Comparison& comparison);
void Describe(Json& json, Comparison& comparison);

}  // namespace portcap::compare
