#include "portcap/base/text.h"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <cstring>

namespace portcap {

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

std::string_view TakeLine(std::string_view& text) {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
  text.remove_prefix(line.size());
  return line;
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

std::optional<std::uint64_t> ParseSize(std::string_view text) {
  if (text == "0") return 0;
  const std::size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const auto count = ParseDigits<std::uint64_t>(text.substr(0, digits), 10);
  const std::string unit(Trim(text.substr(digits)));
  int shift = 0;
  for (const std::string prefix : {"", "K", "M", "G", "T"}) {
    const auto is_unit = [&](const char* end) {
      return !unit.empty() && strcasecmp(unit.c_str(), (prefix + end).c_str()) == 0;
    };
    if (count && *count <= UINT64_MAX >> shift &&
        (is_unit("") || is_unit(shift > 0 ? "iB" : "B"))) {
      return *count << shift;
    }
    shift += 10;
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
