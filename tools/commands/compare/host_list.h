#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "portcap/base/result.h"
#include "portcap/tools/commands/compare/named_snapshot.h"

// Lists of hosts as Slurm and pdsh write them: "gpu[01-03,07],login".
namespace portcap::compare {

// Also takes a host file: names apart by spaces or lines, with # comments and with counts of slots
// as in "n1 slots=8", "n1:8" or "n1 8".
Result<std::vector<std::string>> ExpandHosts(std::string_view text);

std::string FoldHosts(std::span<const std::string> names);

// In the same way: "mlx5_[0-7]/1".
std::string FoldPorts(std::span<const std::string> names);

// Those of `expected` that no member answers to. Case is ignored, and so is a domain that only one
// side gives.
std::vector<std::string> SilentHosts(std::span<const std::string> expected,
                                     std::span<const NamedSnapshot> members);

}  // namespace portcap::compare
