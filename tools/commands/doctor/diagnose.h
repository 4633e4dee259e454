#pragma once

#include <optional>

#include "portcap/addr/resolve.h"
#include "portcap/tools/commands/doctor/expectation.h"
#include "portcap/tools/commands/doctor/facts.h"
#include "portcap/tools/commands/doctor/finding.h"

namespace portcap::doctor {

// What the user expects of the host.
struct Question {
  std::optional<Result<Path, NoPath>> path;  // What Resolve gives for the destination.
  std::vector<Expectation> expected;
  std::optional<HostFacts> reference;  // A good host of the same build.
};

// A pure function. The findings come gravest first.
Report Diagnose(const HostFacts& subject, const Question& question = {});

}  // namespace portcap::doctor
