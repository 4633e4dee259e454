#include "portcap/base/printable.h"

#include <fmt/core.h>

#include <bit>
#include <optional>

namespace portcap {
namespace {

struct Character {
  char32_t code;
  std::size_t length;
};

// The UTF-8 character that starts `text`, unless it is cut short, overlong or out of range.
std::optional<Character> DecodeUtf8(std::string_view text) {
  constexpr char32_t kMinCodePoint[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text.front());
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return Character{lead, 1};
  if (length == 1 || length > 4 || length > text.size()) return std::nullopt;
  char32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return std::nullopt;
    code = code << 6 | (next & 0x3f);
  }
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kMinCodePoint[length] || code > 0x10ffff || surrogate) return std::nullopt;
  return Character{code, length};
}

bool IsControl(char32_t code) {
  const bool marks_direction = code == 0x61c || code == 0x200e || code == 0x200f;
  const bool breaks_line = code == 0x2028 || code == 0x2029;
  const bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  const bool barred_from_xml = code == 0xfffe || code == 0xffff;
  return code < 0x20 || (code >= 0x7f && code <= 0x9f) || marks_direction || breaks_line ||
         reorders || barred_from_xml;
}

}  // namespace

std::string Printable(std::string_view text, std::string_view keep) {
  std::string shown;
  while (!text.empty()) {
    const std::optional<Character> character = DecodeUtf8(text);
    const std::size_t length = character ? character->length : 1;
    if (!character) {
      shown += "\ufffd";
    } else if (!IsControl(character->code) || keep.find(text.front()) != std::string_view::npos) {
      shown += text.substr(0, length);
    } else if (length == 1) {
      shown += fmt::format("\\x{:02x}", unsigned{character->code});
    } else {
      shown += fmt::format("\\u{:04x}", unsigned{character->code});
    }
    text.remove_prefix(length);
  }
  return shown;
}

}  // namespace portcap
