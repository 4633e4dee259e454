#include <fmt/core.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include <memory>
#include <thread>

#include "portcap/base/text.h"
#include "portcap/base/watchdog.h"
#include "portcap/capabilities/linux/nldev.h"
#include "portcap/capabilities/linux/sysfs.h"
#include "portcap/tools/commands/doctor/counters.h"
#include "portcap/tools/commands/doctor/read_facts.h"

namespace portcap::doctor {
namespace {

Counters ReadCounters(const SysfsDirectory& port) {
  Counters counters;
  for (const SysfsDirectory& directory : {port / "counters", port / "hw_counters"}) {
    for (const std::string& name : directory.List().value_or({})) {
      if (KindOfCounter(name) == nullptr) continue;
      // Some hold text, and some cannot be read.
      const Result<std::int64_t> value = directory.Read(name, ParseNumber<std::int64_t>);
      if (value && *value >= 0) counters[name] = *value;
    }
  }
  return counters;
}

struct Resource {
  int command;
  int table;
  int entry;
};

constexpr Resource kDomains{RDMA_NLDEV_CMD_RES_PD_GET, RDMA_NLDEV_ATTR_RES_PD,
                            RDMA_NLDEV_ATTR_RES_PD_ENTRY};
constexpr Resource kQueuePairs{RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_ATTR_RES_QP,
                               RDMA_NLDEV_ATTR_RES_QP_ENTRY};

// The attributes of each that the device has.
Result<std::vector<Bytes>> List(Netlink& socket, int device, const Resource& resource) {
  const Netlink::Request request{.type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, resource.command),
                                 .dump = true,
                                 .attributes = {{RDMA_NLDEV_ATTR_DEV_INDEX, BytesOf(device)}}};
  std::vector<Bytes> entries;
  for (const Bytes& reply : PORTCAP_TRY(socket.Ask(request))) {
    for (const ByteView entry : Attributes(reply).Nested(resource.table).All(resource.entry)) {
      entries.emplace_back(entry.begin(), entry.end());
    }
  }
  return entries;
}

// The kernel's own numbering, which its headers for programs do not give.
std::string NameIn(std::string_view names, std::optional<std::uint8_t> number) {
  const std::vector<std::string_view> list = Split(names, ' ');
  return std::string(number && *number < list.size() ? list[*number] : "other");
}

QueuePair ParseQueuePair(const std::string& device, const Attributes& entry) {
  const std::optional<int> port = entry.Get<int>(RDMA_NLDEV_ATTR_PORT_INDEX);
  return {.port = port ? fmt::format("{}/{}", device, *port) : device,
          .number = entry.Get<std::uint32_t>(RDMA_NLDEV_ATTR_RES_LQPN).value_or(0),
          .type = NameIn("SMI GSI RC UC UD raw raw other raw XRC XRC",
                         entry.Get<std::uint8_t>(RDMA_NLDEV_ATTR_RES_TYPE)),
          .state = NameIn("RESET INIT RTR RTS SQD SQE ERR",
                          entry.Get<std::uint8_t>(RDMA_NLDEV_ATTR_RES_STATE))};
}

}  // namespace

// Each read may be a query to the firmware.
std::map<std::string, Counters> ReadTotals(const std::filesystem::path& root,
                                           const PortTable& table, Duration timeout) {
  const SysfsDirectory devices(root, "sys/class/infiniband");
  const auto read = AskEachWithin(timeout, table.ports, [devices](const Port& port) {
    if (port.device.timed_out) return Counters{};
    return ReadCounters(devices / port.device.name / "ports" / std::to_string(port.number));
  });
  std::map<std::string, Counters> totals;
  for (std::size_t i = 0; i < read.size(); ++i) {
    if (read[i] && !read[i]->empty()) totals[table.ports[i].Name()] = *read[i];
  }
  return totals;
}

Sample TakeSample(const std::filesystem::path& root, const PortTable& table,
                  const std::map<std::string, Counters>& before, Duration period,
                  Duration timeout) {
  std::this_thread::sleep_for(period);
  Sample sample{.seconds = std::chrono::duration<double>(period).count()};
  for (const auto& [port, after] : ReadTotals(root, table, timeout)) {
    if (!before.contains(port)) continue;
    for (const auto& [name, value] : after) {
      const auto first = before.at(port).find(name);
      if (first != before.at(port).end()) sample.counts[port][name] = {first->second, value};
    }
  }
  return sample;
}

Result<std::vector<std::string>> ReadStoppedPorts(const PortTable& table) {
  std::vector<std::string> stopped;
  nldev::SocketPool sockets;
  for (const Port& port : table.ports) {
    if (!port.Has(Cap::kIbCm) || !IsActive(port)) continue;
    // Asked for by its id, since a listing would have the driver report on every QP.
    const int device = port.device.index.value_or(-1);
    const int id = port.number << 24 | 1;
    const Netlink::Request request{
        .type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, kQueuePairs.command),
        .attributes = {{RDMA_NLDEV_ATTR_DEV_INDEX, BytesOf(device)},
                       {RDMA_NLDEV_ATTR_PORT_INDEX, BytesOf(port.number)},
                       {RDMA_NLDEV_ATTR_RES_LQPN, BytesOf(id)}}};
    const Result<std::vector<Bytes>> replies =
        sockets.With([&](Netlink& socket) { return socket.Ask(request); });
    if (!replies || replies->empty()) {
      return Error{.code = ErrorCode::kUnavailable,
                   .cause = "the kernel does not show QP1 of " + port.Name()};
    }
    if (ParseQueuePair(port.device.name, Attributes(replies->front())).state == "ERR")
      stopped.push_back(port.Name());
  }
  return stopped;
}

Result<std::vector<QueuePair>> ReadQueuePairs(const std::set<int>& threads) {
  Netlink socket = PORTCAP_TRY(nldev::Open());
  const auto is_theirs = [&](const Attributes& entry) {
    return threads.contains(entry.Get<int>(RDMA_NLDEV_ATTR_RES_PID).value_or(0));
  };
  std::vector<QueuePair> found;
  for (const nldev::DeviceInfo& device : PORTCAP_TRY(nldev::ListDevices(socket))) {
    // The kernel names no owner once the thread that made a QP has ended, but its PD may have one.
    std::set<int> domains;
    for (const Bytes& bytes : List(socket, device.index, kDomains).value_or({})) {
      const Attributes entry(bytes);
      const std::optional<int> domain = entry.Get<int>(RDMA_NLDEV_ATTR_RES_PDN);
      if (domain && is_theirs(entry)) domains.insert(*domain);
    }
    for (const Bytes& bytes : PORTCAP_TRY(List(socket, device.index, kQueuePairs))) {
      const Attributes entry(bytes);
      const std::optional<int> domain = entry.Get<int>(RDMA_NLDEV_ATTR_RES_PDN);
      if (is_theirs(entry) || (domain && domains.contains(*domain))) {
        found.push_back(ParseQueuePair(device.name, entry));
      }
    }
  }
  return found;
}

}  // namespace portcap::doctor
