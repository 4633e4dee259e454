#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "portcap/base/text.h"

namespace portcap::cli {

// A release of a library, a driver or Linux. What follows the second number changes no behaviour
// that portcap knows of.
struct Version {
  int major = 0;
  int minor = 0;

  // "1.18", "2.21.5" or "5.15.0-52-generic".
  static std::optional<Version> Parse(std::string_view text) {
    const auto parts = Split(text.substr(0, text.find_first_of("-+")), '.');
    if (parts.size() < 2) return std::nullopt;
    const auto first = ParseDigits<std::uint16_t>(parts[0], 10);
    const auto second = ParseDigits<std::uint16_t>(parts[1], 10);
    return first && second ? std::optional(Version{*first, *second}) : std::nullopt;
  }

  std::string ToString() const { return std::to_string(major) + "." + std::to_string(minor); }

  auto operator<=>(const Version&) const = default;
};

}  // namespace portcap::cli
