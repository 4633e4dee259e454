#include "portcap/capabilities/classify.h"

#include <algorithm>

namespace portcap {
namespace {

std::optional<bool> IsOpa(const Port& port, const Evidence& evidence) {
  if (evidence.opa) return evidence.opa;
  if (port.device.driver) return port.device.driver == "hfi1";
  return std::nullopt;
}

Protocol ProtocolOf(const Port& port, const Evidence& evidence) {
  const std::optional<NodeType> node = port.device.node_type;
  if (node == NodeType::kRnic) return Protocol::kIwarp;
  if (node == NodeType::kUsnic || node == NodeType::kUsnicUdp) return Protocol::kUsnic;
  if (node == NodeType::kUnspecified) {
    return port.device.driver.value_or("efa") == "efa" ? Protocol::kEfa : Protocol::kUnknown;
  }
  switch (port.link_layer) {
    case LinkLayer::kInfiniBand:
      return IsOpa(port, evidence) == true ? Protocol::kOpa : Protocol::kInfiniBand;
    case LinkLayer::kEthernet:
      return evidence.has_gid_table == false ? Protocol::kRaw : Protocol::kRoce;
    case LinkLayer::kUnknown:
      break;
  }
  return Protocol::kUnknown;
}

void SetCap(Port& port, Cap cap, std::optional<bool> answer, std::string_view why_unknown) {
  port.caps.Set(cap, answer);
  if (!answer) port.unknown.emplace(NameOf(cap), why_unknown);
}

void RefineInfiniBand(Port& port, const Evidence& evidence) {
  if (evidence.speaks_ib == false) {
    // An mlx5 SMI sub-device: there to manage one plane, not to carry data.
    port.caps = Caps::Only({Cap::kIbMgmt, Cap::kIbMad, Cap::kIbSmi, Cap::kTechIb});
    return;
  }
  port.caps.Set(Cap::kIbSmi, evidence.has_issm.value_or(true));
  for (const Cap cap : {Cap::kOpaMad, Cap::kOpaAh}) {
    SetCap(port, cap, IsOpa(port, evidence), "only nldev or the driver's name tells OPA from IB");
  }
  SetCap(port, Cap::kGrhRequired, evidence.grh_required, "it takes an open device to tell");
}

// A netdev gets a GID of every version that its port has, so a table read whole settles both.
void RefineRoce(Port& port) {
  const auto has = [&](GidType type) {
    return std::ranges::count(port.gids, type, &GidEntry::type) > 0;
  };
  const bool whole = !port.unknown.contains("gids") && !port.unknown.contains("gid_type");
  const bool settled = whole && (has(GidType::kRoceV1) || has(GidType::kRoceV2));
  for (const auto& [cap, type] :
       {std::pair(Cap::kRoceV1, GidType::kRoceV1), std::pair(Cap::kRoceV2, GidType::kRoceV2)}) {
    SetCap(port, cap, settled || has(type) ? std::optional(has(type)) : std::nullopt,
           "no GID that could be read shows it");
  }
}

// sysfs and configfs say "IB/RoCE v1" of all that is not RoCE v2, and sysfs gives LIDs to ports
// that have none.
void CorrectSysfs(Port& port) {
  if (!port.Has(Cap::kEthAh)) {
    port.configured_gid_type.reset();
    port.unknown.erase("configured_gid_type");
    for (GidEntry& entry : port.gids) entry.type = DefaultGidType(port);
    port.unknown.erase("gid_type");
    if (port.protocol == Protocol::kUnknown && !port.gids.empty()) {
      port.unknown.emplace("gid_type", "it depends on the protocol");
    }
  }
  if (port.caps.Get(Cap::kTechIb) == false) {
    port.lid = port.sm_lid = std::nullopt;
    port.unknown.erase("lid");
    port.unknown.erase("sm_lid");
  }
  if (port.caps.Get(Cap::kAfIb) == false && port.pkeys.empty()) port.unknown.erase("pkeys");
}

}  // namespace

void Classify(Port& port, const Evidence& evidence) {
  if (port.unknown.contains("link_layer") && port.device.node_type && evidence.speaks_ib) {
    const bool ethernet = !*evidence.speaks_ib && port.netdev;
    if (*evidence.speaks_ib || ethernet) {
      port.link_layer = ethernet ? LinkLayer::kEthernet : LinkLayer::kInfiniBand;
      port.unknown.erase("link_layer");
    }
  }
  port.protocol = ProtocolOf(port, evidence);
  port.caps = CapsOf(port.protocol);
  if (port.protocol == Protocol::kUnknown) {
    port.unknown.emplace("protocol", "neither the node type nor the link layer identifies it");
  } else {
    // Only its GID table tells a RoCE port from a raw one.
    port.inferred = !port.device.node_type || (port.Has(Cap::kEthAh) && !evidence.has_gid_table);
  }
  if (port.Has(Cap::kTechIb)) RefineInfiniBand(port, evidence);
  if (port.Has(Cap::kEthAh)) RefineRoce(port);
  CorrectSysfs(port);
}

}  // namespace portcap
