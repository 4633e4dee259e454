#include <linux/dcbnl.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include "portcap/base/netlink.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/drivers.h"
#include "portcap/capabilities/linux/sysfs.h"
#include "portcap/tools/hardware/read.h"

namespace portcap::hardware {
namespace {

// Empty if the port has no netdev here. A bond has no settings but those of its members.
std::string PhysicalNetdev(const Host& host, const Port& port) {
  const Link* own = FindLink(host.links, port.netdev.value_or(""));
  for (const Link& link : host.links) {
    if (own != nullptr && own->kind == "bond" && link.master == own->index) return link.name;
  }
  return port.netdev.value_or("");
}

// "Global tclass=106", and then any rules for single addresses.
std::optional<TrafficClass> ParseForcedClass(std::string_view text) {
  constexpr std::string_view kLabel = "Global tclass=";
  if (!text.starts_with(kLabel)) return std::nullopt;
  return ParseNumber<TrafficClass>(Trim(TakeLine(text).substr(kLabel.size())));
}

std::optional<PriorityMask> ReadEcn(const SysfsDirectory& ecn) {
  unsigned mask = 0;
  for (int priority = 0; priority < kPriorities; ++priority) {
    const Result<int> notifies = (ecn / "roce_np/enable").Number(std::to_string(priority));
    const Result<int> reacts = (ecn / "roce_rp/enable").Number(std::to_string(priority));
    if (!notifies || !reacts) return std::nullopt;
    if (*notifies != 0 && *reacts != 0) mask |= 1U << priority;
  }
  return static_cast<PriorityMask>(mask);
}

// All but rdma_cm's class come only with NVIDIA's own drivers.
Qos ReadFiles(const std::filesystem::path& root, const Port& port, const std::string& netdev) {
  const std::string number = std::to_string(port.number);
  const SysfsDirectory device = SysfsDirectory(root, "sys/class/infiniband") / port.device.name;
  const SysfsDirectory cm = SysfsDirectory(root, "sys/kernel/config/rdma_cm") / port.device.name;
  const SysfsDirectory link = SysfsDirectory(root, "sys/class/net") / netdev;
  Qos qos{.ecn = ReadEcn(link / "ecn"),
          .trust = FromName<Trust>(link.Text("qos/trust").value_or("")),
          .forced_class =
              ParseForcedClass((device / "tc" / number).Text("traffic_class").value_or(""))};
  const auto tos = (cm / "ports" / number).Read("default_roce_tos", ParseNumber<TrafficClass>);
  if (tos && *tos != 0) qos.cm_class = *tos;
  return qos;
}

// A driver without DCB refuses, and so does a virtual function.
void AskDcb(const std::string& netdev, const Device& device, Qos& qos) {
  Result<Netlink> socket = Netlink::Open(NETLINK_ROUTE);
  if (!socket) return;
  const dcbmsg header{.dcb_family = AF_UNSPEC, .cmd = DCB_CMD_IEEE_GET};
  const Netlink::Request request{
      .type = RTM_GETDCB,
      .header = BytesOf(header),
      .attributes = {
          {DCB_ATTR_IFNAME, std::as_bytes(std::span(netdev.c_str(), netdev.size() + 1))}}};
  for (const Bytes& reply : socket->Ask(request).value_or({})) ParseDcb(reply, device, qos);
}

}  // namespace

void ParseDcb(ByteView reply, const Device& device, Qos& qos) {
  const Attributes ieee = AttributesAfter<dcbmsg>(reply).Nested(DCB_ATTR_IEEE);
  const std::optional<ieee_pfc> pfc = ieee.Get<ieee_pfc>(DCB_ATTR_IEEE_PFC);
  if (!pfc) return;
  qos.pfc = pfc->pfc_en;
  for (const ByteView bytes : ieee.Nested(DCB_ATTR_IEEE_APP_TABLE).All(DCB_ATTR_IEEE_APP)) {
    const auto entry = Load<dcb_app>(bytes);
    if (entry.selector != IEEE_8021QAZ_APP_SEL_DSCP) continue;
    if (entry.protocol >= kCodePoints || entry.priority >= kPriorities) continue;
    if (!qos.priority_of_dscp) qos.priority_of_dscp.emplace(kCodePoints);
    qos.priority_of_dscp->at(entry.protocol) = entry.priority;
  }
  // mlx5 trusts the DSCP exactly while it has such entries. Other drivers have other ways too.
  if (qos.priority_of_dscp) {
    qos.trust = Trust::kDscp;
  } else if (!qos.trust && TraitsOf(device).name == "mlx5") {
    qos.trust = Trust::kPcp;
  }
}

std::map<std::string, Qos> ReadQos(const std::filesystem::path& root, const Host& host, bool live) {
  std::map<std::string, Qos> ports;
  for (const Port& port : host.table.ports) {
    if (!port.Has(Cap::kEthAh) || port.device.timed_out) continue;
    const std::string netdev = PhysicalNetdev(host, port);
    Qos qos = ReadFiles(root, port, netdev);
    if (live && !netdev.empty()) AskDcb(netdev, port.device, qos);
    if (qos != Qos{}) ports[port.Name()] = qos;
  }
  return ports;
}

}  // namespace portcap::hardware
