#pragma once

#include <optional>
#include <string>
#include <vector>

#include "portcap/tools/commands/doctor/facts.h"
#include "portcap/tools/commands/env/choice.h"
#include "portcap/tools/commands/env/library.h"
#include "portcap/tools/commands/env/pickers.h"

namespace portcap::env {

// A port that NCCL or UCX would use with no settings.
struct Unaided {
  Pick pick;
  std::string trouble;  // Why that would fail. Empty if nothing here says so.
};

// It points into the host.
struct Advice : Choices {
  Variables set;
  std::vector<std::string> unset;  // An inherited value would undo the rest.
  std::vector<Unaided> unaided;
};

// What the settings are for.
struct Job {
  Library library = Library::kNccl;
  std::optional<Version> version;  // Of the library, if it is known.
  std::vector<const Port*> named;  // The only ports that it may use. Empty for any.
  std::optional<Path> path;        // To a peer. It must be free of obstacles.
};

// The settings that make the job use the right ports.
Result<Advice> Advise(const doctor::HostFacts& subject, const Job& job);

// For a POSIX shell to evaluate.
std::string RenderShell(const Advice& advice);

}  // namespace portcap::env
