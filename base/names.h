#pragma once

#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

namespace portcap {

template <typename Enum>
using Named = std::pair<Enum, std::string_view>;

// An enum gains names by declaring, beside itself, `NamesOf(Enum)`: a range of Named<Enum>.
template <typename Enum>
concept NamedEnum = std::is_enum_v<Enum> && requires(Enum value) { NamesOf(value); };

template <NamedEnum Enum>
constexpr std::string_view NameOf(Enum value) {
  for (const auto& [candidate, name] : NamesOf(value)) {
    if (candidate == value) return name;
  }
  return "unknown";
}

template <NamedEnum Enum>
constexpr std::optional<Enum> FromName(std::string_view name) {
  for (const auto& [value, candidate] : NamesOf(Enum{})) {
    if (candidate == name) return value;
  }
  return std::nullopt;
}

// For enums numbered as the kernel numbers them. Empty for a number that has no name.
template <NamedEnum Enum>
constexpr std::optional<Enum> FromNumber(long long number) {
  for (const auto& named : NamesOf(Enum{})) {
    if (static_cast<long long>(named.first) == number) return named.first;
  }
  return std::nullopt;
}

}  // namespace portcap
