#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "portcap/tools/commands/compare/named_snapshot.h"

namespace portcap::compare {

struct Difference {
  std::string port;  // Empty for the host as a whole.
  std::string what;  // "MTU", or "GID 192.0.2.6 (RoCE v2)".
  std::optional<std::string> first;
  std::optional<std::string> second;

  // As a change from first to second: "GID 192.0.2.6 (RoCE v2) moved from index 3 to index 5".
  std::string AsChange() const;
};

// Between two snapshots of one host.
std::vector<Difference> Changes(const Host& before, const Host& after);

// Between two hosts, less what is bound to differ, such as addresses and GUIDs.
std::vector<Difference> Differences(const Host& first, const Host& second);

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
