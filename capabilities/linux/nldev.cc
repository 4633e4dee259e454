#include "portcap/capabilities/linux/nldev.h"

#include <linux/netlink.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_netlink.h>

namespace portcap::nldev {
namespace {

constexpr int MessageType(int command) { return RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command); }

std::optional<std::string> DriverName(std::optional<int> id) {
  constexpr int kMana = 20;  // Newer than the oldest headers that we build with.
  constexpr std::pair<int, std::string_view> kDrivers[] = {
      {RDMA_DRIVER_MLX5, "mlx5"},       {RDMA_DRIVER_MLX4, "mlx4"},
      {RDMA_DRIVER_CXGB4, "cxgb4"},     {RDMA_DRIVER_MTHCA, "mthca"},
      {RDMA_DRIVER_BNXT_RE, "bnxt_re"}, {RDMA_DRIVER_OCRDMA, "ocrdma"},
      {RDMA_DRIVER_IRDMA, "irdma"},     {RDMA_DRIVER_VMW_PVRDMA, "vmw_pvrdma"},
      {RDMA_DRIVER_QEDR, "qedr"},       {RDMA_DRIVER_HNS, "hns"},
      {RDMA_DRIVER_USNIC, "usnic"},     {RDMA_DRIVER_RXE, "rxe"},
      {RDMA_DRIVER_HFI1, "hfi1"},       {RDMA_DRIVER_QIB, "qib"},
      {RDMA_DRIVER_EFA, "efa"},         {RDMA_DRIVER_SIW, "siw"},
      {RDMA_DRIVER_ERDMA, "erdma"},     {kMana, "mana"}};
  for (const auto& [known, name] : kDrivers) {
    if (known == id) return std::string(name);
  }
  return std::nullopt;
}

template <NamedEnum Enum>
std::optional<Enum> GetEnum(const Attributes& attributes, int type) {
  const auto number = attributes.Get<std::uint8_t>(type);
  return number ? FromNumber<Enum>(*number) : std::nullopt;
}

Result<Bytes> AskAboutDevice(Netlink& socket, int command, int device_index,
                             std::pair<int, ByteView> detail) {
  std::vector<Bytes> replies = PORTCAP_TRY(
      socket.Ask({.type = MessageType(command),
                  .attributes = {{RDMA_NLDEV_ATTR_DEV_INDEX, BytesOf(device_index)}, detail}}));
  return replies.empty() ? Bytes() : std::move(replies.front());
}

}  // namespace

Result<Netlink> Open() { return Netlink::Open(NETLINK_RDMA); }

Result<Netlink> SocketPool::Take() {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) {
    lock.unlock();
    return Open();
  }
  Netlink socket = std::move(idle_.back());
  idle_.pop_back();
  return socket;
}

Result<std::vector<DeviceInfo>> ListDevices(Netlink& socket) {
  std::vector<DeviceInfo> devices;
  for (const Bytes& reply :
       PORTCAP_TRY(socket.Ask({.type = MessageType(RDMA_NLDEV_CMD_GET), .dump = true}))) {
    const Attributes attributes(reply);
    DeviceInfo& device = devices.emplace_back();
    device.index = attributes.Get<int>(RDMA_NLDEV_ATTR_DEV_INDEX).value_or(0);
    device.name = attributes.Text(RDMA_NLDEV_ATTR_DEV_NAME).value_or("");
    device.last_port = attributes.Get<int>(RDMA_NLDEV_ATTR_PORT_INDEX).value_or(0);
    device.node_type = GetEnum<NodeType>(attributes, RDMA_NLDEV_ATTR_DEV_NODE_TYPE);
    device.node_guid = attributes.Get<Guid>(RDMA_NLDEV_ATTR_NODE_GUID);
    device.firmware = attributes.Text(RDMA_NLDEV_ATTR_FW_VERSION);
    device.first_port_protocol = attributes.Text(RDMA_NLDEV_ATTR_DEV_PROTOCOL);
  }
  return devices;
}

Result<VerbsNode> FindVerbsNode(Netlink& socket, int device_index) {
  const Bytes reply =
      PORTCAP_TRY(AskAboutDevice(socket, RDMA_NLDEV_CMD_GET_CHARDEV, device_index,
                                 {RDMA_NLDEV_ATTR_CHARDEV_TYPE, BytesOf("uverbs")}));
  const Attributes attributes(reply);
  return VerbsNode{.name = attributes.Text(RDMA_NLDEV_ATTR_CHARDEV_NAME).value_or(""),
                   .driver = DriverName(attributes.Get<int>(RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID))};
}

// One port at a time: a dump ends, without an error, at the first port whose query fails.
Result<PortInfo> QueryPort(Netlink& socket, int device_index, int port) {
  const Bytes reply = PORTCAP_TRY(AskAboutDevice(socket, RDMA_NLDEV_CMD_PORT_GET, device_index,
                                                 {RDMA_NLDEV_ATTR_PORT_INDEX, BytesOf(port)}));
  const Attributes attributes(reply);
  return PortInfo{
      .state = GetEnum<PortState>(attributes, RDMA_NLDEV_ATTR_PORT_STATE),
      .physical_state = GetEnum<PhysicalState>(attributes, RDMA_NLDEV_ATTR_PORT_PHYS_STATE),
      .lid = attributes.Get<int>(RDMA_NLDEV_ATTR_LID),
      .sm_lid = attributes.Get<int>(RDMA_NLDEV_ATTR_SM_LID),
      .netdev = attributes.Text(RDMA_NLDEV_ATTR_NDEV_NAME)};
}

}  // namespace portcap::nldev
