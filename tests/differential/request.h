#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "portcap/base/bytes.h"
#include "portcap/tests/differential/rig.h"
#include "portcap/tests/differential/script.h"

namespace portcap::differential {

// The numbers that a step's names have on one side.
class Names {
 public:
  virtual ~Names() = default;
  virtual std::uint32_t Id(std::string_view name) = 0;
  virtual std::uint32_t Handle(std::uint64_t channel) = 0;
  virtual std::uint16_t PortNumber(std::string_view name) = 0;
  virtual Bytes RouteOf(std::string_view name) = 0;           // The reply to QUERY_ROUTE, or zeros.
  virtual std::uint32_t QpNumber(std::string_view name) = 0;  // A new QP if the name is empty.
  virtual std::uint64_t NewUid() = 0;
};

inline constexpr std::uint32_t kCommandCount = 23;

std::string_view CommandName(std::uint32_t command);

// The header and the command.
Bytes Encode(const Step& step, const Rig& rig, Names& names);

}  // namespace portcap::differential
