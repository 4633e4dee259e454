#include "portcap/fabric/file/read_port.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "portcap/base/text.h"
#include "portcap/fabric/file/read_network.h"
#include "portcap/fabric/file/values.h"

namespace portcap::fabric::file {
namespace {

constexpr int kLastPortNumber = 254;
constexpr std::size_t kMaxPkeys = 4096;
constexpr int kMinRdmaMtu = 256;

struct Rate {
  double gbps;
  std::string_view lanes;
};

constexpr Rate kDefaultRate{100, "4X EDR"};
constexpr Rate kRates[] = {{2.5, "1X SDR"}, {10, "4X SDR"},  {20, "4X DDR"}, {25, "1X EDR"},
                           {40, "4X QDR"},  {50, "1X HDR"},  {56, "4X FDR"}, kDefaultRate,
                           {200, "4X HDR"}, {400, "4X NDR"}, {800, "8X NDR"}};

Result<Rate> AsRate(const Node& node) {
  std::vector<std::string> known;
  for (const Rate& rate : kRates) {
    if (NumberIn(node) == rate.gbps) return rate;
    known.push_back(fmt::format("{}", rate.gbps));
  }
  return node.IsNot("a rate in Gb/s: " + ListOf(known, "or"));
}

Result<int> AsRdmaMtu(const Node& node) {
  const int mtu = AsInteger(kMinRdmaMtu, kMaxRdmaMtu)(node).value_or(0);
  if (std::has_single_bit(static_cast<unsigned>(mtu))) return mtu;
  return node.IsNot("an InfiniBand MTU: 256, 512, 1024, 2048 or 4096");
}

Result<Port> AsNamedPort(const Node& node) {
  const std::vector<std::string_view> parts = Split(TextIn(node), '/');
  const std::optional<int> number = parts.size() == 2 ? ParseDigits<int>(parts[1], 10) : 0;
  if (number >= 1 && number <= kLastPortNumber && IsDeviceName(parts[0])) {
    return Port{.device = {.name = std::string(parts[0])}, .number = *number};
  }
  return node.IsNot(fmt::format(R"(DEVICE/NUMBER, such as "mlx5_0/1": 1 to 63 bytes with no )"
                                R"(space, ":" or "%", then a number from 1 to {})",
                                kLastPortNumber));
}

Result<void> CheckKeysApply(const Node& node, const Port& port) {
  const bool infiniband = port.protocol == Protocol::kInfiniBand;
  const bool roce = port.protocol == Protocol::kRoce;
  const std::tuple<std::string_view, bool, std::string_view> rules[] = {
      {"pkeys", infiniband, "InfiniBand"},
      {"child", infiniband, "InfiniBand"},
      {"vlan", !infiniband, "Ethernet"},
      {"roce_versions", roce, "RoCE"},
      {"default_gid_type", roce, "RoCE"}};
  for (const auto& [key, applies, owner] : rules) {
    if (applies || node.Find(key) == nullptr) continue;
    return node.At(key).Refuse(fmt::format("{} is for {} ports, and {} is {}", key, owner,
                                           port.Name(), NameOf(port.protocol)),
                               "remove it, or change the protocol");
  }
  return {};
}

Result<void> ReadState(const Node& node, Port& port) {
  using enum PortState;
  const bool infiniband = port.link_layer == LinkLayer::kInfiniBand;
  port.state = kActive;
  PORTCAP_TRY(node.Read("state", port.state,
                        AsOneOf(infiniband ? std::vector{kActive, kDown, kInit, kArmed}
                                           : std::vector{kActive, kDown})));
  const PhysicalState idle = infiniband ? PhysicalState::kPolling : PhysicalState::kDisabled;
  port.physical_state = port.state == kDown ? idle : PhysicalState::kLinkUp;

  Rate rate = kDefaultRate;
  PORTCAP_TRY(node.Read("rate", rate, AsRate));
  port.rate_gbps = rate.gbps;
  port.lanes = rate.lanes;
  return {};
}

// Unless the file gives the table, it holds the default pkey and those of the IPoIB children.
Result<std::vector<Pkey>> ReadPkeySlots(const Node& node) {
  std::vector<Pkey> slots;
  if (node.Find("pkeys") != nullptr) {
    PORTCAP_TRY(node.ReadList("pkeys", kMaxPkeys, slots, AsPkey));
  } else {
    slots = PORTCAP_TRY(ChildPkeys(node));
    slots.insert(slots.begin(), kDefaultPkey);
  }
  if (!slots.empty() && slots.front().partition() != 0) return slots;
  return node.At("pkeys").Refuse("the first pkey slot is empty, and the port's netdev uses it",
                                 "start the list with a pkey, such as 0xffff");
}

Result<void> ReadInfiniBand(const Node& node, Port& port) {
  int index = 0;
  for (const Pkey pkey : PORTCAP_TRY(ReadPkeySlots(node))) {
    if (pkey.partition() != 0) port.pkeys.push_back({index, pkey});
    ++index;
  }
  port.mtu = kMaxRdmaMtu;
  return node.Read("mtu", port.mtu, AsRdmaMtu);
}

Result<void> ReadRoce(const Node& node, Port& port) {
  std::vector<int> versions;
  PORTCAP_TRY(node.ReadList("roce_versions", 2, versions, AsInteger(1, 2)));
  if (node.Find("roce_versions") == nullptr) versions = {1, 2};
  if (versions.empty())
    return node.At("roce_versions").Refuse("roce_versions is empty", "write [1], [2] or [1, 2]");

  std::vector<GidType> types;
  types.reserve(versions.size());
  for (const int version : versions)
    types.push_back(version == 1 ? GidType::kRoceV1 : GidType::kRoceV2);
  port.caps.Set(Cap::kRoceV1, std::ranges::count(types, GidType::kRoceV1) > 0);
  port.caps.Set(Cap::kRoceV2, std::ranges::count(types, GidType::kRoceV2) > 0);
  port.pkeys = {{0, kDefaultPkey}};
  return node.Read("default_gid_type", port.configured_gid_type, AsOneOf(types));
}

Result<void> OverrideCaps(const Node& table, Port& port) {
  PORTCAP_TRY(table.Allow("caps", NameEach(AllOf<Cap>())));
  for (const Node& flag : table.children) {
    port.caps.Set(*FromName<Cap>(flag.key), PORTCAP_TRY(AsFlag(flag)));
  }
  if (!port.Has(Cap::kIbCm) || !port.Has(Cap::kIwCm)) return {};
  return table.Refuse(port.Name() + " would have two connection managers",
                      "set ib_cm or iw_cm to false");
}

}  // namespace

Result<Port> ReadPort(const Node& node) {
  using enum Protocol;
  PORTCAP_TRY(node.Allow(
      "a port", {"name", "protocol", "wire", "addresses", "netdev", "mtu", "state", "rate", "pkeys",
                 "child", "vlan", "roce_versions", "default_gid_type", "caps"}));
  Port port = PORTCAP_TRY(node.Need("name", AsNamedPort));
  port.protocol =
      PORTCAP_TRY(node.Need("protocol", AsOneOf<Protocol>({kInfiniBand, kRoce, kIwarp})));
  port.link_layer = port.protocol == kInfiniBand ? LinkLayer::kInfiniBand : LinkLayer::kEthernet;
  port.caps = CapsOf(port.protocol);
  port.max_mtu = kMaxRdmaMtu;
  PORTCAP_TRY(CheckKeysApply(node, port));
  PORTCAP_TRY(ReadState(node, port));
  if (port.protocol == kInfiniBand) PORTCAP_TRY(ReadInfiniBand(node, port));
  if (port.protocol == kRoce) PORTCAP_TRY(ReadRoce(node, port));
  if (const Node* caps = node.Find("caps")) PORTCAP_TRY(OverrideCaps(*caps, port));
  return port;
}

}  // namespace portcap::fabric::file
