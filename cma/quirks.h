#pragma once

#include <array>
#include <cstdint>

#include "portcap/base/names.h"

namespace portcap::cma {

// What Linux does that the protocols do not ask for. docs/fabric.md describes each.
enum class Quirk {
  kNoAfIbOnRoce,
  kNoLoopbackAddress,
  kNoIpv6MulticastOnRoce,
  kZeroPkeyOnRoce,
  kNoDualStackOnIwarp,
  kIwarpRefusalFailsCall,
  kIwarpSwappedDepths,
};

constexpr auto NamesOf(Quirk) {
  using enum Quirk;
  return std::to_array<Named<Quirk>>({{kNoAfIbOnRoce, "no_af_ib_on_roce"},
                                      {kNoLoopbackAddress, "no_loopback_address"},
                                      {kNoIpv6MulticastOnRoce, "no_ipv6_multicast_on_roce"},
                                      {kZeroPkeyOnRoce, "zero_pkey_on_roce"},
                                      {kNoDualStackOnIwarp, "no_dual_stack_on_iwarp"},
                                      {kIwarpRefusalFailsCall, "iwarp_refusal_fails_call"},
                                      {kIwarpSwappedDepths, "iwarp_swapped_depths"}});
}

// All are on until turned off, so that a program which works here works on Linux.
class Quirks {
 public:
  constexpr bool Has(Quirk quirk) const { return (off_ & Bit(quirk)) == 0; }
  constexpr void Set(Quirk quirk, bool on) { off_ = on ? off_ & ~Bit(quirk) : off_ | Bit(quirk); }

  bool operator==(const Quirks&) const = default;

 private:
  static constexpr std::uint32_t Bit(Quirk quirk) { return 1U << static_cast<unsigned>(quirk); }

  std::uint32_t off_ = 0;
};

}  // namespace portcap::cma
