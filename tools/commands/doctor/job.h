#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "portcap/base/result.h"
#include "portcap/tools/commands/doctor/facts.h"

namespace portcap::doctor {

// The process through whose eyes the host is judged: portcap itself, or a running job.
struct Viewer {
  struct Identity {
    std::uint32_t user = 0;
    std::set<std::uint32_t> groups;
    bool overrides_modes = false;

    bool operator==(const Identity&) const = default;
  };

  std::optional<Job> job;
  std::map<std::string, std::string> environment;
  std::optional<MemoryLock> memory_lock;
  std::filesystem::path root = "/";  // Another, only if it has other mounts than ours.
  std::optional<Identity> identity;  // Empty if it is the same as ours.
  std::set<int> threads;
  bool in_container = false;
};

Viewer ViewerOfSelf();
Result<Viewer> ViewerOfJob(int pid);

// Runs `work` on a thread that is in the job's network namespace, and has that namespace's /sys.
// The programs and libraries that it sees stay ours.
Result<void> InNetworkOf(int pid, const std::function<void()>& work);

}  // namespace portcap::doctor
