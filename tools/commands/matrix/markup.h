#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "portcap/base/printable.h"

namespace portcap::matrix {

// For the text or a quoted attribute of XML or HTML.
inline std::string EscapeMarkup(std::string_view text) {
  std::string escaped;
  for (const char c : Printable(text, "\t\n")) {
    const bool special = std::string_view("&<>\"'").find(c) != std::string_view::npos;
    escaped += special ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return escaped;
}

}  // namespace portcap::matrix
