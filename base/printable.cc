#include "portcap/base/printable.h"

#include <fmt/core.h>

#include <locale>
#include <optional>

namespace portcap {
namespace {

struct Character {
  char32_t code;
  std::size_t length;
};

// The UTF-8 character that starts `text`, unless it is cut short, overlong or out of range.
std::optional<Character> DecodeUtf8(std::string_view text) {
  using Utf8 = std::codecvt<char32_t, char8_t, std::mbstate_t>;
  static const Utf8& utf8 = std::use_facet<Utf8>(std::locale::classic());
  const auto* first = reinterpret_cast<const char8_t*>(text.data());
  const char8_t* read = first;
  char32_t code = 0;
  char32_t* written = nullptr;
  std::mbstate_t state{};
  utf8.in(state, first, first + text.size(), read, &code, &code + 1, written);
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;  // libstdc++ lets them through.
  if (written == &code || surrogate) return std::nullopt;
  return Character{code, static_cast<std::size_t>(read - first)};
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
