#include "portcap/fabric/host/hosts_file.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/text.h"

namespace portcap::fabric::host {
namespace {

constexpr std::string_view kLocalhost = "127.0.0.1 localhost\n::1 localhost\n";

// An address of a port comes first, so that rdma_cm can reach the host by its name.
std::string AddressOf(const Host& host) {
  std::optional<IpAddress> other;
  for (const LocalAddress& local : host.ip->addresses) {
    const IpAddress& address = local.prefix.address;
    const Link* link = FindLink(host.links, local.link);
    if (link == nullptr || address.IsLinkLocal() || address.IsLoopback()) continue;
    const auto holds = [&](const Port& port) { return port.HasNetdev(link->name); };
    if (std::ranges::any_of(host.table.ports, holds)) return address.ToString();
    if (!other) other = address;
  }
  return other ? other->ToString() : "127.0.1.1";
}

}  // namespace

std::string HostsFile::Write(const Description& description) {
  std::string first;
  std::string others;
  for (const HostDescription& described : description.hosts) {
    const std::string own = AddressOf(described.host);
    first += fmt::format("{} {}\n", own, *described.host.name);
    for (const LocalAddress& local : described.host.ip->addresses) {
      const IpAddress& address = local.prefix.address;
      if (address.IsLinkLocal() || address.IsLoopback() || address.ToString() == own) continue;
      others += fmt::format("{} {}\n", address.ToString(), *described.host.name);
    }
  }
  return fmt::format("{}{}\n{}", kLocalhost, first, others);
}

HostsFile::HostsFile(std::string_view text) {
  for (const std::string_view line :
       Split(text.substr(std::min(kLocalhost.size(), text.size())), '\n')) {
    const std::vector<std::string_view> words = Split(line, ' ');
    if (words.size() != 2) break;
    entries_.push_back({std::string(words[0]), std::string(words[1])});
  }
}

const HostsFile::Entry* HostsFile::Find(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  return found == entries_.end() ? nullptr : &*found;
}

const HostsFile::Entry* HostsFile::At(std::size_t place) const {
  return place < entries_.size() ? &entries_[place] : nullptr;
}

}  // namespace portcap::fabric::host
