#include "portcap/capabilities/linux/sysfs_values.h"

#include <charconv>
#include <cmath>

namespace portcap {

std::optional<PhysicalState> ParsePhysicalState(std::string_view text) {
  constexpr std::string_view kWords[] = {
      "Sleep",  "Polling",           "Disabled", "PortConfigurationTraining",
      "LinkUp", "LinkErrorRecovery", "Phy Test"};
  const std::optional<PhysicalState> state = ParseNumbered<PhysicalState>(text);
  if (!state || !text.ends_with(kWords[static_cast<int>(*state) - 1])) return std::nullopt;
  return state;
}

std::optional<LinkLayer> ParseLinkLayer(std::string_view text) {
  if (text == "InfiniBand") return LinkLayer::kInfiniBand;
  if (text == "Ethernet") return LinkLayer::kEthernet;
  if (text == "Unknown") return LinkLayer::kUnknown;
  return std::nullopt;
}

std::optional<GidType> ParseRoceType(std::string_view text) {
  if (text == "IB/RoCE v1") return GidType::kRoceV1;
  if (text == "RoCE v2") return GidType::kRoceV2;
  return std::nullopt;
}

std::optional<int> ParseLid(std::string_view text) {
  const std::optional<int> lid = ParseNumber<int>(text);
  return lid >= 0 ? lid : std::nullopt;
}

std::optional<Rate> ParseRate(std::string_view text) {
  constexpr std::string_view kUnit = " Gb/sec";
  Rate rate;
  const char* begin = text.data();
  const char* end = begin + text.size();
  const auto [stop, error] = std::from_chars(begin, end, rate.gbps, std::chars_format::fixed);
  std::string_view rest(stop, end);
  if (error != std::errc{} || !std::isfinite(rate.gbps) || std::signbit(rate.gbps))
    return std::nullopt;
  if (!rest.starts_with(kUnit)) return std::nullopt;
  rest = Trim(rest.substr(kUnit.size()));
  if (rest.starts_with('(') && rest.ends_with(')')) rate.lanes = rest.substr(1, rest.size() - 2);
  return rate;
}

}  // namespace portcap
