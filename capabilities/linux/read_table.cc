#include "portcap/capabilities/linux/read_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <ranges>

#include "portcap/base/descriptors.h"
#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/base/watchdog.h"
#include "portcap/capabilities/linux/device_reader.h"

namespace portcap {
namespace {

// A kernel without RDMA has no such class.
Result<std::vector<std::string>> ListSysfsDevices(const std::filesystem::path& root) {
  Result<std::vector<std::string>> names = SysfsDirectory(root, "sys/class/infiniband").List();
  if (!names && names.error().os_error == ENOENT) return std::vector<std::string>();
  return names;
}

// Having found no netdev is not the same as there being none.
void ExplainMissingNetdevs(Port& port, std::span<const Link> links) {
  if (!port.netdevs.empty()) return;
  if (links.empty()) {
    port.unknown.emplace("netdevs", "no network interfaces could be read");
  } else if (port.unknown.contains("gids")) {
    port.unknown.emplace("netdevs", "it takes the GIDs to find them");
  }
}

using Readers = std::vector<std::shared_ptr<DeviceReader>>;

void ReadAll(const Readers& readers, Duration timeout) {
  std::vector<std::function<void()>> jobs;
  jobs.reserve(readers.size());
  for (const auto& reader : readers) jobs.emplace_back([reader] { reader->Read(); });
  RunWithWatchdog(std::move(jobs), timeout);
}

Result<PortTable> Assemble(Readers readers, std::span<const Link> links, Duration timeout) {
  std::ranges::sort(readers, NaturalLess, &DeviceReader::name);
  PortTable table;
  table.ports.reserve(readers.size());
  for (const auto& reader : readers) {
    Result<std::vector<Port>> ports = reader->Ports(timeout);
    if (!ports && IsOutOfDescriptors(ports.error())) return ports.error();
    if (!ports) {
      table.unread.push_back({.name = reader->name(), .reason = ports.error().cause});
      continue;
    }
    for (Port& port : *ports) {
      AttachNetdevs(port, links);
      ExplainMissingNetdevs(port, links);
      table.ports.push_back(std::move(port));
    }
  }
  return table;
}

// The index tells a device from a later one of its name.
using DeviceKey = std::pair<std::string, int>;
using Listing = std::map<DeviceKey, DeviceSources>;

Result<Listing> ListLiveDevices(const std::shared_ptr<nldev::SocketPool>& sockets) {
  Listing listing;
  const auto add = [&](const std::string& name, const std::optional<nldev::DeviceInfo>& info) {
    listing[{name, info ? info->index : 0}] = {
        .root = "/", .name = name, .nldev = info, .sockets = sockets};
  };
  for (const nldev::DeviceInfo& info : sockets->With(nldev::ListDevices).value_or({})) {
    add(info.name, info);
  }
  if (!listing.empty()) return listing;
  // An old kernel or a sandbox may have no nldev.
  for (const std::string& name : PORTCAP_TRY(ListSysfsDevices("/"))) add(name, std::nullopt);
  return listing;
}

// libibverbs lists all devices to open one, so the drivers of all are wanted.
void PrepareToOpen(Listing& listing, const VerbsProber& verbs) {
  std::set<std::string> drivers;
  for (auto& entry : listing) {
    DeviceSources& device = entry.second;
    if (!device.nldev) continue;
    const Result<nldev::VerbsNode> node = device.sockets->With(
        [&](Netlink& socket) { return nldev::FindVerbsNode(socket, device.nldev->index); });
    if (!node) continue;
    device.verbs_node = *node;
    if (node->driver) drivers.insert(*node->driver);
  }
  const VerbsProbe probe = verbs ? verbs(std::move(drivers)) : nullptr;
  for (auto& [key, device] : listing) {
    device.verbs = probe;
    device.why_no_verbs = "this portcap is built without libibverbs";
  }
}

}  // namespace

// A device leaves the kernel's list before anything else of it goes. So a reading stands if all
// that were listed before it still are. If not, our list or libibverbs' may also have a gap.
Result<PortTable> ReadLiveTable(std::span<const Link> links, const VerbsProber& verbs,
                                Duration timeout, const DepthOf& depth) {
  constexpr int kMaxRounds = 100;
  PORTCAP_TRY(CheckSpareDescriptors("read the RDMA devices"));
  const auto sockets = std::make_shared<nldev::SocketPool>();
  std::map<DeviceKey, std::shared_ptr<DeviceReader>> done;
  Listing listing = PORTCAP_TRY(ListLiveDevices(sockets));
  if (listing.empty()) return PortTable();

  for (int round = 0; round < kMaxRounds; ++round) {
    bool prepared = false;
    Readers readers;
    for (auto& [key, device] : listing) {
      if (done.contains(key)) continue;
      device.depth = depth ? depth(device.name) : Depth::kWhole;
      if (device.depth == Depth::kNothing) continue;
      if (device.depth == Depth::kWhole && !std::exchange(prepared, true)) {
        PrepareToOpen(listing, verbs);
      }
      readers.push_back(done[key] = std::make_shared<DeviceReader>(device));
    }
    ReadAll(readers, timeout);

    const Listing before = std::exchange(listing, PORTCAP_TRY(ListLiveDevices(sockets)));
    if (std::ranges::includes(std::views::keys(listing), std::views::keys(before))) {
      const auto all = std::views::values(done);
      return Assemble({all.begin(), all.end()}, links, timeout);
    }
    std::erase_if(done, [&](const auto& entry) {
      return !listing.contains(entry.first) || entry.second->FailedToOpen();
    });
  }
  return Error{.code = ErrorCode::kUnavailable,
               .cause = "RDMA devices kept being removed while they were being read",
               .remedy = "try again"};
}

Result<PortTable> ReadSysrootTable(const std::filesystem::path& root, std::span<const Link> links,
                                   Duration timeout) {
  const auto unusable = [&](const Error& error) {
    return Error{.code = ErrorCode::kInvalidFile,
                 .cause = fmt::format("{} is not a sysroot: {}", root.native(), error.cause),
                 .remedy = "name a readable directory that holds sys/class/infiniband"};
  };
  // What copying sys/class/infiniband from a host without RDMA leaves.
  if (const auto all = ListDirectory(root); all && all->empty()) return PortTable();
  if (const auto top = SysfsDirectory(root, "sys").List(); !top) return unusable(top.error());
  const Result<std::vector<std::string>> names = ListSysfsDevices(root);
  if (!names) return unusable(names.error());
  Readers readers;
  for (const std::string& name : *names) {
    readers.push_back(std::make_shared<DeviceReader>(
        DeviceSources{.root = root, .name = name, .why_no_verbs = "sysfs does not hold it"}));
  }
  ReadAll(readers, timeout);
  return Assemble(std::move(readers), links, timeout);
}

}  // namespace portcap
