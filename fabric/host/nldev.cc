#include "portcap/fabric/host/nldev.h"

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_netlink.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cerrno>

#include "portcap/base/errno_error.h"
#include "portcap/fabric/host/directory.h"
#include "portcap/fabric/port_tables.h"

namespace portcap::fabric::host {
namespace {

constexpr int TypeOf(int command) { return RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command); }

// The last port of each device stands for it, since that one gives the count of ports.
std::map<int, const Port*> DevicesOf(const Host& host) {
  std::map<int, const Port*> devices;
  for (const Port& port : host.table.ports) devices[*port.device.index] = &port;
  return devices;
}

NetlinkPayload HandleOf(const Device& device) {
  return NetlinkPayload()
      .Put<int>(RDMA_NLDEV_ATTR_DEV_INDEX, *device.index)
      .PutText(RDMA_NLDEV_ATTR_DEV_NAME, device.name);
}

const char* ProtocolName(const Port& port) {
  if (port.Has(Cap::kTechIb)) return port.Has(Cap::kOpaMad) ? "opa" : "ib";
  if (port.Has(Cap::kIwCm)) return "iw";
  return port.Has(Cap::kEthAh) ? "roce" : nullptr;
}

NetlinkPayload DescribeDevice(const Host& host, const Port& last) {
  const Device& device = last.device;
  const Guid guid = device.node_guid.value_or(Guid{});
  NetlinkPayload payload = HandleOf(device);
  payload.Put<int>(RDMA_NLDEV_ATTR_PORT_INDEX, last.number)
      .Put<std::uint8_t>(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, static_cast<std::uint8_t>(NodeTypeOf(last)))
      .Put<Guid>(RDMA_NLDEV_ATTR_NODE_GUID, guid)
      .Put<Guid>(RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, guid);
  if (!device.firmware.value_or("").empty())
    payload.PutText(RDMA_NLDEV_ATTR_FW_VERSION, *device.firmware);
  const Port& first = *std::ranges::find(host.table.ports, device, &Port::device);
  if (const char* protocol = ProtocolName(first))
    payload.PutText(RDMA_NLDEV_ATTR_DEV_PROTOCOL, protocol);
  return payload;
}

NetlinkPayload DescribePort(const Host& host, const Port& port) {
  NetlinkPayload payload = HandleOf(port.device);
  payload.Put<int>(RDMA_NLDEV_ATTR_PORT_INDEX, port.number)
      .Put<std::uint8_t>(RDMA_NLDEV_ATTR_PORT_STATE, static_cast<std::uint8_t>(StateOf(port)))
      .Put<std::uint8_t>(RDMA_NLDEV_ATTR_PORT_PHYS_STATE,
                         static_cast<std::uint8_t>(PhysicalStateOf(port)));
  if (port.Has(Cap::kTechIb) && port.Has(Cap::kAfIb)) {
    const Gid gid = port.gids.empty() ? Gid{} : port.gids.front().gid;
    payload.Put<std::uint64_t>(RDMA_NLDEV_ATTR_CAP_FLAGS, CapabilityMask(port))
        .Put<std::uint64_t>(RDMA_NLDEV_ATTR_SUBNET_PREFIX, gid.subnet_prefix())
        .Put<int>(RDMA_NLDEV_ATTR_LID, port.lid.value_or(0))
        .Put<int>(RDMA_NLDEV_ATTR_SM_LID, port.sm_lid.value_or(0))
        .Put<std::uint8_t>(RDMA_NLDEV_ATTR_LMC, 0);
  }
  if (const Link* link = FindLink(host.links, port.netdev.value_or(""))) {
    payload.Put<int>(RDMA_NLDEV_ATTR_NDEV_INDEX, link->index)
        .PutText(RDMA_NLDEV_ATTR_NDEV_NAME, link->name);
  }
  return payload;
}

// It names no driver, since no provider of libibverbs could open the node.
NetlinkAnswer DescribeNode(const Port* of_device, const std::optional<std::string>& type) {
  constexpr std::uint64_t kCmAbi = 4;
  NetlinkPayload payload;
  if (type == "rdma_cm") {
    payload.PutText(RDMA_NLDEV_ATTR_CHARDEV_NAME, *type)
        .Put<std::uint64_t>(RDMA_NLDEV_ATTR_CHARDEV, makedev(kCmMajor, kCmMinor))
        .Put<std::uint64_t>(RDMA_NLDEV_ATTR_CHARDEV_ABI, kCmAbi);
  } else if (type == "uverbs" && of_device != nullptr) {
    payload.PutText(RDMA_NLDEV_ATTR_CHARDEV_NAME, NodeName(of_device->device))
        .Put<int>(RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, RDMA_DRIVER_UNKNOWN);
  } else {
    return ErrnoError(ENOENT, "there is no such node");
  }
  return std::vector<NetlinkMessage>{{TypeOf(RDMA_NLDEV_CMD_GET_CHARDEV), payload}};
}

NetlinkPayload DescribeQp(const Device& device, const QpResource& qp) {
  const QpSummary& summary = qp.summary;
  NetlinkPayload entry;
  entry.Put<int>(RDMA_NLDEV_ATTR_PORT_INDEX, summary.port)
      .Put<std::uint32_t>(RDMA_NLDEV_ATTR_RES_LQPN, qp.name.number)
      .Put<std::uint32_t>(RDMA_NLDEV_ATTR_RES_SQ_PSN, summary.first_send_psn)
      .Put<std::uint8_t>(RDMA_NLDEV_ATTR_RES_TYPE, summary.type)
      .Put<std::uint8_t>(RDMA_NLDEV_ATTR_RES_STATE, static_cast<std::uint8_t>(summary.state))
      .Put<pid_t>(RDMA_NLDEV_ATTR_RES_PID, qp.process);
  if (summary.peer != 0) entry.Put<std::uint32_t>(RDMA_NLDEV_ATTR_RES_RQPN, summary.peer);
  return HandleOf(device).Put(RDMA_NLDEV_ATTR_RES_QP,
                              NetlinkPayload().Put(RDMA_NLDEV_ATTR_RES_QP_ENTRY, entry));
}

NetlinkPayload DescribeResources(const Device& device, const std::vector<QpResource>& qps) {
  const auto count =
      std::ranges::count(qps, *device.index, [](const auto& qp) { return qp.name.device; });
  const NetlinkPayload entry =
      NetlinkPayload()
          .PutText(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, "qp")
          .Put<std::int64_t>(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, count);
  return HandleOf(device).Put(RDMA_NLDEV_ATTR_RES_SUMMARY,
                              NetlinkPayload().Put(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY, entry));
}

// What one command says of one device.
Result<std::vector<NetlinkPayload>> Describe(const Host& host, const Port& last, int command,
                                             const Attributes& request, const QpLister& list_qps) {
  const Device& device = last.device;
  const auto is_wanted = [&](int type, std::int64_t value) {
    return request.Get<std::uint32_t>(type).value_or(value) == value;
  };
  std::vector<NetlinkPayload> found;
  switch (command) {
    case RDMA_NLDEV_CMD_GET:
      return std::vector{DescribeDevice(host, last)};
    case RDMA_NLDEV_CMD_RES_GET:
      return std::vector{DescribeResources(device, list_qps())};
    case RDMA_NLDEV_CMD_PORT_GET:
      for (const Port& port : host.table.ports) {
        if (port.device.index != device.index ||
            !is_wanted(RDMA_NLDEV_ATTR_PORT_INDEX, port.number))
          continue;
        found.push_back(DescribePort(host, port));
      }
      return found;
    case RDMA_NLDEV_CMD_RES_QP_GET:
      for (const QpResource& qp : list_qps()) {
        if (qp.name.device == device.index && is_wanted(RDMA_NLDEV_ATTR_RES_LQPN, qp.name.number) &&
            is_wanted(RDMA_NLDEV_ATTR_PORT_INDEX, qp.summary.port)) {
          found.push_back(DescribeQp(device, qp));
        }
      }
      return found;
    default:
      return ErrnoError(EOPNOTSUPP, "a simulated host does not answer that");
  }
}

}  // namespace

NetlinkAnswer AnswerNldev(const Host& host, const QpLister& list_qps, const NetlinkQuery& query) {
  if (RDMA_NL_GET_CLIENT(query.type) != RDMA_NL_NLDEV)
    return ErrnoError(EINVAL, "it is not for nldev");
  const int command = RDMA_NL_GET_OP(query.type);
  const Attributes request(query.payload);
  std::map<int, const Port*> devices = DevicesOf(host);
  const std::optional<int> index = request.Get<int>(RDMA_NLDEV_ATTR_DEV_INDEX);
  if (index) std::erase_if(devices, [&](const auto& each) { return each.first != *index; });
  if (index && devices.empty()) return ErrnoError(EINVAL, "the host has no such device");

  if (command == RDMA_NLDEV_CMD_GET_CHARDEV) {
    return DescribeNode(index ? devices.at(*index) : nullptr,
                        request.Text(RDMA_NLDEV_ATTR_CHARDEV_TYPE));
  }
  std::vector<NetlinkMessage> messages;
  for (const auto& [number, last] : devices) {
    for (NetlinkPayload& payload : PORTCAP_TRY(Describe(host, *last, command, request, list_qps))) {
      messages.push_back({query.type, std::move(payload)});
    }
  }
  if (!query.dump && messages.size() != 1)
    return ErrnoError(EINVAL, "that does not name one object");
  return messages;
}

std::vector<NetlinkNotice> NldevNotices(const Host& before, const Host& after) {
  // These came with Linux 6.12, after the oldest headers that we build with.
  constexpr int kMonitorGroup = 4;
  constexpr int kMonitorCommand = 28;
  constexpr int kEventType = 102;
  constexpr std::uint8_t kRegistered = 0;
  constexpr std::uint8_t kUnregistered = 1;

  std::vector<NetlinkNotice> notices;
  const auto announce = [&](const Host& with, const Host& without, std::uint8_t event) {
    const std::map<int, const Port*> others = DevicesOf(without);
    for (const auto& [index, last] : DevicesOf(with)) {
      if (others.contains(index)) continue;
      notices.push_back(
          {kMonitorGroup,
           {TypeOf(kMonitorCommand), HandleOf(last->device).Put<std::uint8_t>(kEventType, event)}});
    }
  };
  announce(before, after, kUnregistered);
  announce(after, before, kRegistered);
  return notices;
}

}  // namespace portcap::fabric::host
