#include "portcap/fabric/preload/nat_table.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/bytes.h"
#include "portcap/base/text.h"

namespace portcap::fabric::preload {
namespace {

// 127.0.0.0/16 is left to the machine. A run starts in the lower half of the rest, and so has room.
constexpr std::uint32_t kFirstLoopback = 0x7f010000;
constexpr std::uint32_t kStartingPoints = 0x800000;

IpAddress Ipv4(std::uint32_t value) {
  return {Family::kInet, Load<decltype(IpAddress::bytes)>(BytesOf(htonl(value)))};
}

}  // namespace

NatTable::NatTable(std::uint32_t seed) : next_(kFirstLoopback + seed % kStartingPoints) {}

void NatTable::Add(const Host& host) {
  const auto add = [&](const Prefix& prefix) {
    entries_.push_back({*host.name, {prefix.address.WithScope(0), prefix.length}, Ipv4(next_++)});
  };
  for (const IpAddress& any : {IpAddress{Family::kInet}, IpAddress{Family::kInet6}}) {
    add({any, any.bits()});
  }
  for (const LocalAddress& local : host.ip->addresses) {
    if (!local.prefix.address.IsLoopback()) add(local.prefix);
  }
}

std::string NatTable::ToString() const {
  std::string text;
  for (const auto& [host, prefix, loopback_address] : entries_) {
    text += fmt::format("{} {} {}\n", host, prefix.ToString(), loopback_address.ToString());
  }
  return text;
}

Result<NatTable> NatTable::Parse(std::string_view text) {
  const Error damaged{ErrorCode::kInvalidFile, "the list of the fabric's addresses is damaged",
                      "leave the files in $PORTCAP_SIM alone"};
  NatTable table;
  for (const std::string_view line : Split(Trim(text), '\n')) {
    const std::vector<std::string_view> words = Split(line, ' ');
    if (words.size() != 3) return damaged;
    const std::optional<Prefix> prefix = Prefix::Parse(words[1]);
    const std::optional<IpAddress> loopback_address = IpAddress::Parse(words[2]);
    if (!prefix || !loopback_address) return damaged;
    table.entries_.push_back({std::string(words[0]), *prefix, *loopback_address});
  }
  if (table.entries_.empty()) return damaged;
  return table;
}

bool NatTable::IsInLoopbackRange(const IpAddress& address) {
  return address.family == Family::kInet && address.IsLoopback() && address.bytes[1] != 0;
}

const NatTable::Entry* NatTable::Find(const IpAddress& address, std::string_view host) const {
  const Entry* found = nullptr;
  for (const Entry& entry : entries_) {
    if (entry.prefix.address != address.WithScope(0)) continue;
    if (entry.host == host) return &entry;
    if (found == nullptr) found = &entry;
  }
  return found;
}

const NatTable::Entry* NatTable::FindWildcard(Family family, std::string_view host) const {
  const Entry* entry = Find(IpAddress{family}, host);
  return entry != nullptr && entry->host == host ? entry : nullptr;
}

const NatTable::Entry* NatTable::FindByLoopback(const IpAddress& loopback_address) const {
  const auto found = std::ranges::find(entries_, loopback_address, &Entry::loopback_address);
  return found != entries_.end() ? &*found : nullptr;
}

const NatTable::Entry* NatTable::FindNearest(const IpAddress& other, std::string_view host) const {
  const Entry* best = nullptr;
  for (const Entry& entry : entries_) {
    const IpAddress& address = entry.prefix.address;
    if (entry.host != host || address.family != other.family || address.IsAny()) continue;
    if (best == nullptr || CommonBits(address, other) > CommonBits(best->prefix.address, other)) {
      best = &entry;
    }
  }
  return best;
}

bool NatTable::Covers(const IpAddress& address) const {
  return std::ranges::any_of(entries_,
                             [&](const Entry& entry) { return entry.prefix.Contains(address); });
}

}  // namespace portcap::fabric::preload
