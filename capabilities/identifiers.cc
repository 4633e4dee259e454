#include "portcap/capabilities/identifiers.h"

#include <arpa/inet.h>
#include <endian.h>
#include <fmt/format.h>

#include "portcap/base/bytes.h"
#include "portcap/base/text.h"

namespace portcap {

std::optional<Gid> Gid::Parse(std::string_view text) {
  Gid gid;
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  if (inet_pton(AF_INET6, std::string(text).c_str(), gid.bytes.data()) != 1) return std::nullopt;
  return gid;
}

std::string Gid::ToString() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET6, bytes.data(), text.data(), text.size());
}

std::uint64_t Gid::subnet_prefix() const { return be64toh(Load<std::uint64_t>(BytesOf(bytes))); }

std::uint64_t Gid::interface_id() const {
  return be64toh(Load<std::uint64_t>(BytesOf(bytes).subspan(8)));
}

std::optional<Pkey> Pkey::Parse(std::string_view text) {
  if (text.starts_with("0x") || text.starts_with("0X")) text.remove_prefix(2);
  const auto value = ParseDigits<std::uint16_t>(text, 16);
  return value ? std::optional(Pkey{*value}) : std::nullopt;
}

std::string Pkey::ToString() const { return fmt::format("{:#06x}", value); }

std::optional<Guid> Guid::Parse(std::string_view text) {
  const std::vector<std::string_view> groups = Split(text, ':');
  if (groups.size() != 4) return std::nullopt;
  Guid guid;
  for (const std::string_view group : groups) {
    const auto value = ParseDigits<std::uint16_t>(group, 16);
    if (!value) return std::nullopt;
    guid.value = guid.value << 16 | *value;
  }
  return guid;
}

std::string Guid::ToString() const {
  return fmt::format("{:04x}:{:04x}:{:04x}:{:04x}", value >> 48, value >> 32 & 0xffff,
                     value >> 16 & 0xffff, value & 0xffff);
}

std::optional<HardwareAddress> HardwareAddress::Parse(std::string_view text) {
  HardwareAddress address;
  for (const std::string_view group : Split(text, ':')) {
    const auto byte = ParseDigits<std::uint8_t>(group, 16);
    if (!byte) return std::nullopt;
    address.bytes.push_back(*byte);
  }
  return address;
}

std::string HardwareAddress::ToString() const {
  return fmt::format("{:02x}", fmt::join(bytes, ":"));
}

}  // namespace portcap
