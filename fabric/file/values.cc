#include "portcap/fabric/file/values.h"

#include <fmt/core.h>
#include <net/if.h>

#include <algorithm>
#include <limits>

#include "portcap/base/printable.h"
#include "portcap/base/text.h"

namespace portcap::fabric::file {
namespace {

constexpr std::size_t kMaxNameLength = 64;
constexpr std::size_t kMaxDeviceNameLength = 63;
constexpr std::size_t kMaxNetdevNameLength = IFNAMSIZ - 1;

// Linux makes a directory of it, and takes a "%" as the place for a number.
bool IsKernelName(std::string_view name, std::size_t longest) {
  return !name.empty() && name.size() <= longest && name != "." && name != ".." &&
         name.find_first_of("/:% ") == std::string_view::npos && Printable(name) == name;
}

bool CanBeHeld(const IpAddress& address) {
  const bool mapped = IpAddress::FromGid(address.ToGid()).family != address.family;
  return !address.IsAny() && !address.IsLoopback() && !address.IsMulticast() && !mapped &&
         address != IpAddress::Parse("255.255.255.255");
}

Error CannotBeHeld(const Node& node) {
  return node.IsNot("a unicast address that is not loopback, IPv4-mapped or all zeros");
}

}  // namespace

std::string_view TextIn(const Node& node) {
  const auto* text = std::get_if<std::string>(&node.value);
  return text != nullptr ? *text : std::string_view();
}

std::optional<double> NumberIn(const Node& node) {
  if (const auto* real = std::get_if<double>(&node.value)) return *real;
  if (const auto* whole = std::get_if<std::int64_t>(&node.value)) return *whole;
  return std::nullopt;
}

Result<bool> AsFlag(const Node& node) {
  if (const auto* flag = std::get_if<bool>(&node.value)) return *flag;
  return node.IsNot("true or false, without quotes");
}

Result<std::string> AsText(const Node& node) {
  const std::string_view text = TextIn(node);
  if (text.empty() || text.find('\0') != std::string_view::npos) {
    return node.IsNot("some text, in quotes");
  }
  return std::string(text);
}

Result<std::int64_t> AsIntegerIn(const Node& node, std::int64_t least, std::int64_t most) {
  const auto* number = std::get_if<std::int64_t>(&node.value);
  if (number != nullptr && *number >= least && *number <= most) return *number;
  return node.IsNot(fmt::format("a whole number from {} to {}", least, most));
}

Result<double> AsChance(const Node& node) {
  const std::optional<double> chance = NumberIn(node);
  if (chance >= 0.0 && chance <= 1.0) return *chance;
  return node.IsNot("a chance from 0 to 1, such as 0.05");
}

Result<Duration> AsTime(const Node& node) {
  const std::string_view text = TextIn(node);
  if (NumberIn(node) == 0.0 || text == "0s" || text == "0ms") return Duration{};
  const std::optional<Duration> time = ParseDuration(text);
  const bool has_unit = text.find_first_of("msh") != std::string_view::npos;
  if (time && has_unit) return *time;
  return node.IsNot(R"(a time of at most a week, such as "0.5ms", "2s" or "1m")");
}

Result<Pkey> AsPkey(const Node& node) {
  // Without its "0x", 8001 could be meant in either base.
  const std::string_view text = TextIn(node);
  if (const auto pkey = Pkey::Parse(text); pkey && text.starts_with("0x")) return *pkey;
  const auto number = AsInteger<std::uint16_t>(0, std::numeric_limits<std::uint16_t>::max())(node);
  if (number) return Pkey{*number};
  return node.IsNot("a pkey of 16 bits, such as 0x8001");
}

Result<IpAddress> AsAddress(const Node& node) {
  const std::optional<IpAddress> address = IpAddress::Parse(TextIn(node));
  if (!address) return node.IsNot(R"(an IP address, such as "192.0.2.254")");
  if (!CanBeHeld(*address)) return CannotBeHeld(node);
  return *address;
}

Result<Prefix> AsAddressInSubnet(const Node& node) {
  const std::optional<Prefix> prefix = Prefix::Parse(TextIn(node));
  if (!prefix || prefix->length == 0) {
    return node.IsNot(R"(an IP address with its subnet's length, such as "192.0.2.1/24")");
  }
  if (!CanBeHeld(prefix->address)) return CannotBeHeld(node);
  return *prefix;
}

Result<std::string> AsName(const Node& node) {
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
  const std::string_view name = TextIn(node);
  if (name.empty() || name.size() > kMaxNameLength ||
      name.find_first_not_of(kAllowed) != std::string_view::npos) {
    return node.IsNot(
        fmt::format("a name in quotes: 1 to {} ASCII letters, digits, dots, dashes and underscores",
                    kMaxNameLength));
  }
  return std::string(name);
}

bool IsDeviceName(std::string_view name) { return IsKernelName(name, kMaxDeviceNameLength); }

bool IsNetdevName(std::string_view name) {
  // These two are taken in /proc/sys/net.
  return IsKernelName(name, kMaxNetdevNameLength) && name != "all" && name != "default";
}

Result<std::string> AsNetdevName(const Node& node) {
  if (IsNetdevName(TextIn(node))) return std::string(TextIn(node));
  return node.IsNot(fmt::format(
      R"(a name that Linux takes, such as "eth0": 1 to {} bytes, with no space, "/", ":" or "%")",
      kMaxNetdevNameLength));
}

Result<std::size_t> AsPositionIn(const Node& node, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, TextIn(node));
  if (found != names.end()) return static_cast<std::size_t>(found - names.begin());
  std::vector<std::string> quoted(names.size());
  std::ranges::transform(names, quoted.begin(), Quote);
  return node.IsNot(ListOf(std::move(quoted), "or"));
}

Result<std::size_t> AsKeywordIn(const Node& node, std::span<const std::string_view> words) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (std::ranges::equal(TextIn(node), words[i], {}, lower)) return i;
  }
  return AsPositionIn(node, words);
}

}  // namespace portcap::fabric::file
