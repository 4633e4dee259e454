#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "portcap/base/clock.h"
#include "portcap/base/result.h"
#include "portcap/capabilities/link.h"
#include "portcap/capabilities/port.h"

namespace portcap {

// What an open device tells.
struct VerbsFacts {
  struct GidSlot {
    int index = 0;
    Gid gid;
    GidType type = GidType::kIb;
    bool has_netdev = false;
  };
  struct PortFacts {
    std::optional<int> mtu;
    std::optional<int> max_mtu;
    bool grh_required = false;

    // sysfs has these too, at a file each.
    std::optional<double> rate_gbps;
    std::optional<std::string> lanes;
    std::optional<int> pkey_slots;
    int gid_slots = 0;
    std::optional<std::vector<GidSlot>> gids;  // Those in use.
  };
  ReadDepthLimits read_depth;
  bool shared_receive_queues = false;
  std::map<int, PortFacts> ports;
};

// Opens the named device, or fails with kUnsupported if libibverbs has no provider for it. Called
// from several threads, and perhaps after the read has timed out.
using VerbsProbe = std::function<Result<VerbsFacts>(const std::string& device)>;

// Makes a probe for the devices that there are now, which have these drivers if no others.
using VerbsProber = std::function<VerbsProbe(std::set<std::string> drivers)>;

// How much of a device to read. An outline has each port's protocol, state and own netdev, and
// perhaps the GID in its first slot. It opens nothing, and asks the driver once a port.
enum class Depth { kNothing, kOutline, kWhole };
using DepthOf = std::function<Depth(const std::string& device)>;

inline constexpr Duration kDeviceTimeout = std::chrono::seconds(5);

// Neither needs privilege, and both give each device `timeout`. A fact that cannot be read is
// unknown. It is an error to be unable to list the devices, or to run out of descriptors. A device
// that is removed meanwhile is left out.
//
// `verbs` may be empty, which leaves its facts unknown. Without `depth`, all is read. `root` holds
// sys/.
Result<PortTable> ReadLiveTable(std::span<const Link> links, const VerbsProber& verbs,
                                Duration timeout, const DepthOf& depth = {});
Result<PortTable> ReadSysrootTable(const std::filesystem::path& root, std::span<const Link> links,
                                   Duration timeout);

}  // namespace portcap
