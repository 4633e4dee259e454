#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "portcap/tools/commands/compare/leaves.h"
#include "portcap/tools/commands/compare/named_snapshot.h"

// A snapshot as named values in people's words, and the differences between two such.
namespace portcap::compare {

// From what to its value, and from a port's name to those. The host's own are under "".
using Values = std::map<std::string, std::string>;
using Profile = std::map<std::string, Values>;

// Identity is what no two hosts share.
enum class Identity { kWith, kWithout };

Profile ProfileOf(const Host& host, Identity identity);

// Adds those of doctor's facts that are wanted, but no counts, which rise by themselves.
void AddFacts(Profile& profile, const HostFacts& subject,
              const std::function<bool(const Leaf&)>& wanted);

// To a list with commas.
void Append(std::string& list, const std::string& item);

struct Difference {
  std::string port;  // Empty for the host as a whole.
  std::string what;  // "MTU", or "GID 192.0.2.6 (RoCE v2)".
  std::optional<std::string> first;
  std::optional<std::string> second;

  // As a change from first to second: "GID 192.0.2.6 (RoCE v2) moved from index 3 to index 5".
  std::string AsChange() const;
};

// What only one side has is given once, without its members.
std::vector<Difference> Subtract(const Profile& first, const Profile& second);

}  // namespace portcap::compare
