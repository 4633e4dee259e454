#pragma once

#include <optional>
#include <string>
#include <vector>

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

// The settings that make `library` use the right ones of `candidates`. A path must be free of
// obstacles.
Result<Advice> Advise(Library library, const Host& host, const std::vector<const Port*>& candidates,
                      const std::optional<Path>& path);

// For a POSIX shell to evaluate.
std::string RenderShell(const Advice& advice);

}  // namespace portcap::env
