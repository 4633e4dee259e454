#pragma once

#include <optional>
#include <string>

#include "portcap/tools/cli/commands.h"
#include "portcap/tools/doctor/facts.h"

namespace portcap::doctor {

// What to read besides the host.
struct Extras {
  std::optional<int> pid;          // Only of the live host.
  std::optional<Duration> sample;  // Only of that, or of a sysroot.
};

Result<Subject> LoadSubject(const cli::HostArguments& source, const Extras& extras = {});

// As a snapshot, whole or not at all. "-" is standard output.
Result<void> SaveSubject(Subject subject, const std::string& file);

}  // namespace portcap::doctor
