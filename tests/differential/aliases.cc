#include "portcap/tests/differential/aliases.h"

#include <rdma/rdma_user_cm.h>
#include <sys/socket.h>

#include <stdexcept>

namespace portcap::differential {
namespace {

constexpr unsigned kFirstFreshPort = 10'000;
constexpr unsigned kFreshPortsPerRun = 8;
constexpr unsigned kRunsBeforeReuse = 2'500;
constexpr unsigned kFirstEphemeralPort = 32'768;
constexpr unsigned kLastEphemeralPort = 60'999;
constexpr unsigned kLastPkeyInUse = 0x8003;
constexpr unsigned kFirstMulticastLid = 0xc000;
constexpr unsigned kPermissiveLid = 0xffff;
constexpr std::uint32_t kFlowLabelMask = 0xfffff;

// Chosen to stand out in a report.
constexpr std::uint32_t kFreshPortAlias = 0xf000;
constexpr std::uint32_t kEphemeralPortAlias = 0xe000;
constexpr std::uint32_t kOutgoingFlowAlias = 0xf1001;
constexpr std::uint32_t kIncomingFlowAlias = 0xf1002;
constexpr std::uint32_t kDeviceAlias = 0xdd;

// How the private data of a request between IP addresses starts.
constexpr std::uint32_t kIpv4Header = 0x0040;
constexpr std::uint32_t kIpv6Header = 0x0060;

// In a reply to QUERY PATH.
constexpr std::size_t kPathPortAt = 22;
constexpr std::size_t kPathFlowAt = 60;
constexpr std::size_t kOnePathSize = 80;

// A number in a reply.
struct Place {
  std::size_t offset = 0;
  std::size_t size = 4;
  bool big_endian = false;

  std::size_t Shift(std::size_t i) const { return 8 * (big_endian ? size - 1 - i : i); }

  std::uint32_t Read(ByteView bytes) const {
    std::uint32_t value = 0;
    for (std::size_t i = 0; i < size; ++i) {
      value |= std::to_integer<std::uint32_t>(bytes[offset + i]) << Shift(i);
    }
    return value;
  }

  // Does nothing if the reply was cut short of it.
  template <typename Alias>
  void Replace(std::span<std::byte> bytes, Alias alias) const {
    if (offset + size > bytes.size()) return;
    const std::uint32_t value = alias(Read(bytes));
    for (std::size_t i = 0; i < size; ++i)
      bytes[offset + i] = static_cast<std::byte>(value >> Shift(i));
  }
};

// AF_IB's is the end of the service ID.
Place PortPlace(ByteView address) {
  return {Load<sa_family_t>(address) == AF_IB ? 30U : 2U, 2, true};
}

std::uint32_t OrderOf(std::uint32_t value, std::vector<std::uint32_t>& seen) {
  if (std::ranges::count(seen, value) == 0) seen.push_back(value);
  return static_cast<std::uint32_t>(std::ranges::find(seen, value) - seen.begin()) + 1;
}

std::uint32_t FlowAlias(std::uint32_t label, const std::function<PortPair()>& ports) {
  if (label == 0) return 0;
  const auto [source, destination] = ports();
  if (label == ((31U * source + destination) & kFlowLabelMask)) return kOutgoingFlowAlias;
  if (label == ((31U * destination + source) & kFlowLabelMask)) return kIncomingFlowAlias;
  return label;
}

// Which LID a group gets is the subnet manager's affair.
std::uint32_t LidAlias(std::uint32_t lid) {
  return lid >= kFirstMulticastLid && lid != kPermissiveLid ? kFirstMulticastLid : lid;
}

std::uint16_t TakeFreshPorts() {
  static unsigned runs = 0;
  return static_cast<std::uint16_t>(kFirstFreshPort +
                                    runs++ % kRunsBeforeReuse * kFreshPortsPerRun);
}

}  // namespace

Aliases::Aliases() : first_fresh_port_(TakeFreshPorts()) {}

std::uint16_t Aliases::FreshPort(unsigned n) const {
  if (n >= kFreshPortsPerRun) throw std::runtime_error("there are only the ports p0 to p7");
  return static_cast<std::uint16_t>(first_fresh_port_ + n);
}

std::uint32_t Aliases::PortAlias(std::uint32_t port) {
  if (port - first_fresh_port_ < kFreshPortsPerRun)
    return kFreshPortAlias + port - first_fresh_port_;
  if (port < kFirstEphemeralPort || port > kLastEphemeralPort) return port;
  return kEphemeralPortAlias + OrderOf(port, ephemeral_ports_);
}

// One that is too wide for a PSN stays as it is.
std::uint32_t Aliases::PsnAlias(std::uint32_t psn) {
  return psn == 0 || psn >> 24 != 0 ? psn : OrderOf(psn, psns_);
}

void Aliases::ApplyToSockaddr(std::span<std::byte> address) {
  PortPlace(address).Replace(address, [&](std::uint32_t port) { return PortAlias(port); });
  if (Load<sa_family_t>(address) != AF_IB) return;
  // Binding changes a destination's family and nothing else, so an old port can stand as its pkey.
  Place{2, 2, true}.Replace(address, [&](std::uint32_t pkey) {
    return pkey >= kFirstEphemeralPort && pkey <= kLastPkeyInUse ? pkey : PortAlias(pkey);
  });
}

PortPair Aliases::PortsIn(ByteView addresses) {
  const auto port_at = [&](std::size_t offset) {
    const ByteView address = addresses.subspan(offset);
    return static_cast<std::uint16_t>(PortPlace(address).Read(address));
  };
  return {port_at(offsetof(rdma_ucm_query_addr_resp, src_addr)),
          port_at(offsetof(rdma_ucm_query_addr_resp, dst_addr))};
}

void Aliases::Apply(Record& record, std::optional<int> device_index,
                    const std::function<PortPair()>& ports) {
  const std::span<std::byte> reply = record.reply;
  const auto flow = [&](std::uint32_t label) { return FlowAlias(label, ports); };
  const auto port = [&](std::uint32_t number) { return PortAlias(number); };
  const auto psn = [&](std::uint32_t number) { return PsnAlias(number); };
  const auto apply_to_ends = [&]<typename Reply>(const Reply& whole) {
    ApplyToSockaddr(reply.subspan(offsetof(Reply, src_addr), sizeof whole.src_addr));
    ApplyToSockaddr(reply.subspan(offsetof(Reply, dst_addr), sizeof whole.dst_addr));
    Place{offsetof(Reply, ibdev_index)}.Replace(reply, [&](std::uint32_t index) {
      return whole.node_guid != 0 && static_cast<int>(index) == device_index ? kDeviceAlias : index;
    });
  };

  switch (record.layout) {
    case Layout::kDatagramEvent:
      Place{offsetof(rdma_ucm_event_resp, param.ud.ah_attr.grh.flow_label)}.Replace(reply, flow);
      Place{offsetof(rdma_ucm_event_resp, param.ud.ah_attr.dlid), 2}.Replace(reply, LidAlias);
      break;
    case Layout::kRoute:
      apply_to_ends(Load<rdma_ucm_query_route_resp>(reply));
      Place{offsetof(rdma_ucm_query_route_resp, ib_route[0].flow_label), 4, true}.Replace(reply,
                                                                                          flow);
      break;
    case Layout::kAddresses:
      apply_to_ends(Load<rdma_ucm_query_addr_resp>(reply));
      break;
    case Layout::kPaths:
      if (Load<std::uint32_t>(reply) == 0 || reply.size() < kOnePathSize) break;
      Place{kPathPortAt, 2, true}.Replace(reply, port);
      Place{kPathFlowAt, 3, true}.Replace(reply, [&](std::uint32_t bits) {
        return (bits & ~kFlowLabelMask) | flow(bits & kFlowLabelMask);
      });
      break;
    case Layout::kQp:
      Place{offsetof(ib_uverbs_qp_attr, rq_psn)}.Replace(reply, psn);
      Place{offsetof(ib_uverbs_qp_attr, sq_psn)}.Replace(reply, psn);
      Place{offsetof(ib_uverbs_qp_attr, ah_attr.grh.flow_label)}.Replace(reply, flow);
      break;
    case Layout::kNone:
    case Layout::kConnectionEvent:
      break;
  }
  if (record.event != CmEventType::kConnectRequest) return;

  // An AF_IB listener is handed the header of an IP request, with its sender's port.
  const std::span<std::byte> data =
      reply.subspan(record.layout == Layout::kDatagramEvent
                        ? offsetof(rdma_ucm_event_resp, param.ud.private_data)
                        : offsetof(rdma_ucm_event_resp, param.conn.private_data));
  const std::uint32_t versions = Place{0, 2, true}.Read(data);
  if (versions == kIpv4Header || versions == kIpv6Header) Place{2, 2, true}.Replace(data, port);
}

// The first of the bytes is a flag that Linux sets in every resolved RoCE path.
void HideStrayMac(Record& record) {
  constexpr std::size_t kLidsAt = 56;
  Bytes& reply = record.reply;
  if (record.layout != Layout::kPaths || reply.size() < kOnePathSize) return;
  if (reply[kLidsAt] != std::byte{1}) return;
  std::fill(&reply[kLidsAt], &reply[kPathFlowAt], std::byte{0});
  reply[kPathFlowAt] &= std::byte{0x7f};
}

}  // namespace portcap::differential
