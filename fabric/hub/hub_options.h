#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "portcap/fabric/traffic.h"
#include "portcap/fabric/verbs_options.h"

namespace portcap::fabric {

// The functions may be called from any thread, and must not call the hub.
struct HubOptions {
  // Asked once for each process that connects.
  std::function<JobId(pid_t)> job_of = std::identity();

  std::vector<Check> checks;
  std::function<void(pid_t process, std::string_view host, const Finding&)> on_finding;

  // Each process gets a seed of its own from this one, by its host and its turn to attach there.
  std::optional<std::uint64_t> jitter_seed;
};

}  // namespace portcap::fabric
