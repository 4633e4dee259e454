#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "portcap/base/clock.h"
#include "portcap/base/result.h"
#include "portcap/capabilities/link.h"
#include "portcap/capabilities/port.h"

namespace portcap {

// What only an open device tells.
struct VerbsFacts {
  struct PortFacts {
    std::optional<int> mtu;
    std::optional<int> max_mtu;
    bool grh_required = false;
    std::optional<std::vector<int>> gid_slots;  // Those in use. Spares a scan of sysfs.
  };
  ReadDepthLimits read_depth;
  std::map<int, PortFacts> ports;
};

// Opens the named device. Called from several threads, and perhaps after the read has timed out.
using VerbsProbe = std::function<Result<VerbsFacts>(const std::string& device)>;

inline constexpr Duration kDeviceTimeout = std::chrono::seconds(5);

// Neither needs privilege, and both give each device `timeout`. A fact that cannot be read is
// unknown; only being unable to list the devices at all is an error.
//
// `verbs` may be empty, which leaves its facts unknown. `root` holds sys/.
Result<PortTable> ReadLiveTable(std::span<const Link> links, const VerbsProbe& verbs,
                                Duration timeout);
Result<PortTable> ReadSysrootTable(const std::filesystem::path& root, std::span<const Link> links,
                                   Duration timeout);

}  // namespace portcap
