#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "portcap/tools/hardware/roles.h"

namespace portcap::doctor {

// The active ports that a host should have, at least.
struct Expectation {
  std::optional<hardware::Role> role;  // Empty for any.
  std::uint32_t ports = 0;
  double rate_gbps = 0;

  // "compute=8@400", "storage=2" or "all=10".
  static std::optional<Expectation> Parse(std::string_view text);
};

}  // namespace portcap::doctor
