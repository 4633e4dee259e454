#pragma once

#include <string>
#include <string_view>

namespace portcap {

// Valid UTF-8 that a terminal, XML or HTML shows and does not obey. Control characters other than
// those in `keep` become \xNN or \uNNNN, and stray bytes become U+FFFD.
std::string Printable(std::string_view text, std::string_view keep = "");

}  // namespace portcap
