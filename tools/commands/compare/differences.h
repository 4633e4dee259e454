#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "portcap/tools/commands/compare/named_snapshot.h"
#include "portcap/tools/commands/compare/profile.h"

namespace portcap::compare {

// Between two hosts, less what is bound to differ, such as addresses and GUIDs.
std::vector<Difference> Differences(const HostFacts& first, const HostFacts& second);

// Hosts with no Differences.
struct Group {
  std::vector<std::string> hosts;
  std::string summary;                  // "8 x RoCE 400 Gb/s"
  std::optional<std::size_t> like;      // The nearest of the larger groups. Empty for the largest.
  std::vector<Difference> differences;  // First in that group, and second in this.
  bool odd = false;                     // One host or at most a tenth, beside a larger group.
};

// The largest first.
std::vector<Group> GroupHosts(std::span<const NamedSnapshot> members);

}  // namespace portcap::compare
