#pragma once

#include <charconv>
#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "portcap/base/clock.h"

namespace portcap {

std::string_view Trim(std::string_view text);

// Empty pieces are kept, but empty text has none.
std::vector<std::string_view> Split(std::string_view text, char separator);

// Removes the first line from `text` and returns it, with its newline if it has one.
std::string_view TakeLine(std::string_view& text);

std::string Join(std::span<const std::string> pieces, std::string_view separator);

// Orders runs of digits by value: mlx5_2 comes before mlx5_10.
bool NaturalLess(std::string_view a, std::string_view b);

// All of `text` as a number that fits T, with no prefix.
template <std::integral T>
std::optional<T> ParseDigits(std::string_view text, int base) {
  T value{};
  const char* begin = text.data();
  const char* end = begin + text.size();
  const auto [stop, error] = std::from_chars(begin, end, value, base);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return value;
}

// Decimal, or hexadecimal after "0x".
template <std::integral T>
std::optional<T> ParseNumber(std::string_view text) {
  const bool hex = text.starts_with("0x") || text.starts_with("0X");
  return hex ? ParseDigits<T>(text.substr(2), 16) : ParseDigits<T>(text, 10);
}

// "250ms", "1.5s", "2m", or a bare number of seconds. Above zero and at most a week.
std::optional<Duration> ParseDuration(std::string_view text);

// "64KiB", "8 MiB" or "2G", in powers of 1024, or "0" or "4096B". Any other needs its unit.
std::optional<std::uint64_t> ParseSize(std::string_view text);

// "840 us", "12.5 ms" or "3 s": three significant digits.
std::string FormatDuration(Duration duration);

// One word for a POSIX shell, quoted only if it has to be.
std::string ShellQuote(std::string_view word);
std::string ShellJoin(std::span<const std::string> words);

}  // namespace portcap
