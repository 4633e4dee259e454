#include "portcap/base/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace portcap {
namespace {

struct Character {
  char32_t code;
  std::size_t length;
};

// The UTF-8 character that starts `text`, unless it is cut short, overlong or out of range.
std::optional<Character> DecodeUtf8(std::string_view text) {
  constexpr char32_t kSmallest[] = {0, 0, 0x80, 0x800, 0x10000};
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
  if (code < kSmallest[length] || code > 0x10ffff || surrogate) return std::nullopt;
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

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (std::size_t start = 0; !text.empty() && start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    pieces.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return pieces;
}

std::string Join(std::span<const std::string> pieces, std::string_view separator) {
  std::string joined;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) joined += separator;
    joined += piece;
  }
  return joined;
}

bool NaturalLess(std::string_view a, std::string_view b) {
  return strverscmp(std::string(a).c_str(), std::string(b).c_str()) < 0;
}

std::optional<Duration> ParseDuration(std::string_view text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}};
  constexpr double kTick = 1e-9;
  constexpr double kWeek = 7 * 24 * 3600;
  double count = 0;
  const char* begin = text.data();
  const char* end = begin + text.size();
  const auto [stop, error] = std::from_chars(begin, end, count, std::chars_format::fixed);
  if (error != std::errc{}) return std::nullopt;
  for (const auto& [unit, scale] : kUnits) {
    const std::chrono::duration<double> seconds(count * scale);
    if (unit == std::string_view(stop, end) && seconds.count() >= kTick &&
        seconds.count() <= kWeek) {
      return std::chrono::round<Duration>(seconds);
    }
  }
  return std::nullopt;
}

std::string FormatDuration(Duration duration) {
  const double micros = std::chrono::duration<double, std::micro>(duration).count();
  if (micros < 999.5) return fmt::format("{:.3g} us", micros);
  if (micros < 999.5e3) return fmt::format("{:.3g} ms", micros / 1e3);
  if (micros < 999.5e6) return fmt::format("{:.3g} s", micros / 1e6);
  return fmt::format("{:.0f} s", micros / 1e6);
}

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

std::string ShellQuote(std::string_view word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@%";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string_view::npos) {
    return std::string(word);
  }
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::string ShellJoin(std::span<const std::string> words) {
  std::vector<std::string> quoted(words.size());
  std::ranges::transform(words, quoted.begin(), ShellQuote);
  return Join(quoted, " ");
}

}  // namespace portcap
