#include "portcap/capabilities/read_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/base/watchdog.h"
#include "portcap/capabilities/device_reader.h"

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

PortTable ReadDevices(std::vector<DeviceSources> devices, std::span<const Link> links,
                      Duration timeout) {
  std::ranges::sort(devices, NaturalLess, &DeviceSources::name);
  std::vector<std::shared_ptr<DeviceReader>> readers;
  std::vector<std::function<void()>> jobs;
  for (const DeviceSources& device : devices) {
    readers.push_back(std::make_shared<DeviceReader>(device));
    jobs.emplace_back([reader = readers.back()] { reader->Read(); });
  }
  RunWithWatchdog(std::move(jobs), timeout);

  PortTable table;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    Result<std::vector<Port>> ports = readers[i]->Ports(timeout);
    if (!ports) {
      table.unread.push_back({.name = devices[i].name, .reason = ports.error().cause});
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

}  // namespace

Result<PortTable> ReadLiveTable(std::span<const Link> links, const VerbsProbe& verbs,
                                Duration timeout) {
  const DeviceSources common{
      .root = "/", .verbs = verbs, .why_no_verbs = "this program reads without libibverbs"};
  std::vector<DeviceSources> devices;
  if (Result<Netlink> socket = nldev::Open()) {
    for (const nldev::DeviceInfo& info : nldev::ListDevices(*socket).value_or({})) {
      devices.push_back(common);
      devices.back().name = info.name;
      devices.back().nldev = info;
    }
  }
  // An old kernel or a sandbox may have no nldev.
  if (devices.empty()) {
    for (const std::string& name : PORTCAP_TRY(ListSysfsDevices(common.root))) {
      devices.push_back(common);
      devices.back().name = name;
    }
  }
  return ReadDevices(std::move(devices), links, timeout);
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
  std::vector<DeviceSources> devices;
  for (const std::string& name : *names) {
    devices.push_back({.root = root, .name = name, .why_no_verbs = "sysfs does not hold it"});
  }
  return ReadDevices(std::move(devices), links, timeout);
}

}  // namespace portcap
