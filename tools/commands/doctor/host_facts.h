#pragma once

#include <optional>
#include <string>

#include "portcap/tools/commands/doctor/facts.h"
#include "portcap/tools/common/command.h"

namespace portcap::doctor {

// What to read besides the host.
struct Extras {
  std::optional<int> pid;          // Only of the live host.
  std::optional<Duration> sample;  // Only of that, or of a sysroot.
  bool health = true;              // Device nodes, limits, counters and the like.
};

Result<HostFacts> LoadHostFacts(const cli::HostArguments& source, const Extras& extras = {});

// As a snapshot, whole or not at all. "-" is standard output.
Result<void> SaveHostFacts(HostFacts subject, const std::string& file);

}  // namespace portcap::doctor
