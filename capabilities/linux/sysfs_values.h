#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "portcap/base/text.h"
#include "portcap/capabilities/port.h"

// The spellings of values under /sys/class/infiniband.
namespace portcap {

// "4: ACTIVE"
template <NamedEnum Enum>
std::optional<Enum> ParseNumbered(std::string_view text) {
  const std::optional<int> number = ParseDigits<int>(text.substr(0, text.find(':')), 10);
  return number ? FromNumber<Enum>(*number) : std::nullopt;
}

// "5: LinkUp". Empty if the number and the word disagree.
std::optional<PhysicalState> ParsePhysicalState(std::string_view text);

std::optional<LinkLayer> ParseLinkLayer(std::string_view text);

// "IB/RoCE v1" or "RoCE v2". The first is also what ports that are not RoCE say.
std::optional<GidType> ParseRoceType(std::string_view text);

// "0x3a4"
std::optional<int> ParseLid(std::string_view text);

struct Rate {
  double gbps = 0;
  std::optional<std::string> lanes;
};

// "100 Gb/sec (4X EDR)"
std::optional<Rate> ParseRate(std::string_view text);

}  // namespace portcap
