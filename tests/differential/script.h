#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Sequences of commands, as text. scripts/README.md gives the language. Whatever is malformed
// throws, here and in the rest of the harness.
namespace portcap::differential {

// One line: "connect client data=56 depth=4".
struct Step {
  std::string verb;
  std::string subject;  // The name of an id or a group, for the verbs that take one.
  std::vector<std::pair<std::string, std::string>> arguments;

  static Step Parse(std::string_view line);
  std::string ToString() const;

  std::string_view Text(std::string_view key, std::string_view otherwise = "") const;
  std::uint64_t Number(std::string_view key, std::uint64_t otherwise = 0) const;
};

using Sequence = std::vector<Step>;

struct Script {
  std::string name;
  std::vector<std::string> columns;  // Empty for all.
  std::string differs;               // Why its last step gives different results, if it does.
  Sequence steps;
};

std::vector<Script> ReadScripts(const std::filesystem::path& file);

}  // namespace portcap::differential
