#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "portcap/base/text.h"

namespace portcap::fabric {

inline constexpr const char* kMemoryLimitForm =
    R"(a size such as "64KiB" or "8MiB", or "unlimited")";

// As a fabric file or an option gives it. The inner value is empty for no limit.
inline std::optional<std::optional<std::uint64_t>> ParseMemoryLimit(std::string_view text) {
  if (text == "unlimited") return std::optional<std::uint64_t>();
  const std::optional<std::uint64_t> size = ParseSize(text);
  return size ? std::make_optional(size) : std::nullopt;
}

}  // namespace portcap::fabric
