#pragma once

#include <optional>

#include "portcap/base/clock.h"

namespace portcap::cli {

// The options with which both `sim` and `matrix` decide whether a run passed.
struct VerdictOptions {
  bool require_attach = false;
  bool daemon = false;
  std::optional<Duration> server_timeout;
  std::optional<Duration> run_timeout;
};

}  // namespace portcap::cli
