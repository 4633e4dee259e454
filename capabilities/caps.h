#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>

#include "portcap/base/names.h"

namespace portcap {

// For people to read. Code asks a Cap.
enum class Protocol { kUnknown, kInfiniBand, kOpa, kRoce, kIwarp, kEfa, kUsnic, kRaw };

constexpr auto NamesOf(Protocol) {
  using enum Protocol;
  return std::to_array<Named<Protocol>>({{kUnknown, "unknown"},
                                         {kInfiniBand, "infiniband"},
                                         {kOpa, "opa"},
                                         {kRoce, "roce"},
                                         {kIwarp, "iwarp"},
                                         {kEfa, "efa"},
                                         {kUsnic, "usnic"},
                                         {kRaw, "raw"}});
}

// Each is a separate question, even where today's hardware answers two alike.
enum class Cap {
  kIbMgmt,  // Takes IB management datagrams. Does not promise a connection manager.
  kTechIb,  // The link layer is InfiniBand. Decides the pkey and the ARP hardware type.
  kAfIb,    // AF_IB addresses apply. Does not promise that Linux can connect by them.
  kIpoib,   // IP runs over IPoIB. Does not promise that an interface exists.

  kIbMad,    // The kernel's name for kIbMgmt.
  kIbSmi,    // Takes subnet management packets. A virtual function may still refuse them.
  kIbSa,     // Paths come from a subnet administrator. Does not promise that one is running.
  kIbMcast,  // Groups are joined through it. RoCE has multicast without this.
  kOpaMad,   // Takes Omni-Path's larger management datagrams.

  kIbCm,  // Connects with the InfiniBand CM.
  kIwCm,  // Connects with the iWARP CM.

  kEthAh,        // Address handles hold a MAC, and GIDs are the IP addresses of netdevs.
  kOpaAh,        // Address handles hold 32-bit LIDs.
  kGrhRequired,  // Every packet needs a global route header.
  kRoceV1,
  kRoceV2,

  kReadInv,  // RDMA READ can invalidate its sink, which must allow remote writes.
};

constexpr auto NamesOf(Cap) {
  using enum Cap;
  return std::to_array<Named<Cap>>({{kIbMgmt, "ib_mgmt"},
                                    {kTechIb, "tech_ib"},
                                    {kAfIb, "af_ib"},
                                    {kIpoib, "ipoib"},
                                    {kIbMad, "ib_mad"},
                                    {kIbSmi, "ib_smi"},
                                    {kIbSa, "ib_sa"},
                                    {kIbMcast, "ib_mcast"},
                                    {kOpaMad, "opa_mad"},
                                    {kIbCm, "ib_cm"},
                                    {kIwCm, "iw_cm"},
                                    {kEthAh, "eth_ah"},
                                    {kOpaAh, "opa_ah"},
                                    {kGrhRequired, "grh_required"},
                                    {kRoceV1, "roce_v1"},
                                    {kRoceV2, "roce_v2"},
                                    {kReadInv, "read_inv"}});
}

// Yes, no or unknown for each Cap.
class Caps {
 public:
  // All unknown.
  constexpr Caps() = default;

  // Yes for these, no for the rest.
  static constexpr Caps Only(std::initializer_list<Cap> caps) {
    Caps result;
    for (const auto& named : NamesOf(Cap{})) result.Set(named.first, false);
    for (const Cap cap : caps) result.Set(cap, true);
    return result;
  }

  // True only if the answer is known, and is yes.
  constexpr bool Has(Cap cap) const { return (yes_ & Bit(cap)) != 0; }

  constexpr std::optional<bool> Get(Cap cap) const {
    return (known_ & Bit(cap)) != 0 ? std::optional(Has(cap)) : std::nullopt;
  }

  constexpr void Set(Cap cap, std::optional<bool> answer) {
    known_ = answer.has_value() ? known_ | Bit(cap) : known_ & ~Bit(cap);
    yes_ = answer.value_or(false) ? yes_ | Bit(cap) : yes_ & ~Bit(cap);
  }

  bool operator==(const Caps&) const = default;

 private:
  static constexpr std::uint32_t Bit(Cap cap) { return 1U << static_cast<unsigned>(cap); }

  std::uint32_t known_ = 0;
  std::uint32_t yes_ = 0;
};

// What an ordinary port of this protocol answers. A RoCE port's versions are left unknown.
constexpr Caps CapsOf(Protocol protocol) {
  using enum Cap;
  Caps caps = Caps::Only({});
  switch (protocol) {
    case Protocol::kInfiniBand:
    case Protocol::kOpa:
      caps = Caps::Only({kIbMgmt, kTechIb, kAfIb, kIpoib, kIbMad, kIbSmi, kIbSa, kIbMcast, kIbCm});
      caps.Set(kOpaMad, protocol == Protocol::kOpa);
      caps.Set(kOpaAh, protocol == Protocol::kOpa);
      return caps;
    case Protocol::kRoce:
      caps = Caps::Only({kIbMgmt, kAfIb, kIbMad, kIbCm, kEthAh, kGrhRequired});
      caps.Set(kRoceV1, std::nullopt);
      caps.Set(kRoceV2, std::nullopt);
      return caps;
    case Protocol::kIwarp:
      return Caps::Only({kIwCm, kReadInv});
    case Protocol::kEfa:
    case Protocol::kUsnic:
    case Protocol::kRaw:
      return caps;
    case Protocol::kUnknown:
      break;
  }
  return {};
}

}  // namespace portcap
