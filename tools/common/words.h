#pragma once

#include <span>
#include <string>
#include <string_view>

#include "portcap/base/text.h"

// For reading what people type, and writing sentences to them.
namespace portcap::cli {

// ASCII only, whatever the locale.
inline std::string Lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

// "a, b, c", or "a, b and 7 more".
inline std::string Some(std::span<const std::string> names, std::size_t most) {
  if (names.size() <= most) return Join(names, ", ");
  return Join(names.first(most), ", ") + " and " + std::to_string(names.size() - most) + " more";
}

// "1 host", "2 hosts".
inline std::string Counted(std::size_t count, std::string_view noun) {
  return std::to_string(count) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

}  // namespace portcap::cli
