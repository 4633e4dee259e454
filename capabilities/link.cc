#include "portcap/capabilities/link.h"

#include <algorithm>

#include "portcap/base/bytes.h"

namespace portcap {
namespace {

// An IPoIB address is a flag byte and a QP number, then a GID.
std::optional<Gid> EmbeddedGid(const Link& link, const HardwareAddress& address) {
  if (link.arp_type != ArpType::kInfiniBand || address.bytes.size() != 20) return std::nullopt;
  return Load<Gid>(std::as_bytes(std::span(address.bytes)).subspan(4));
}

bool RunsOn(const Link& link, const Port& port) {
  const std::optional<Gid> gid = IpoibGid(link);
  // A bond borrows its active member's address, but is reached as that member's master.
  return gid && link.kind != "bond" && std::ranges::count(port.gids, *gid, &GidEntry::gid) > 0;
}

// The GID table is shared by all namespaces, so it may name a netdev that is not here, or whose
// name a container's veth has too. The kernel would name a veth that did carry the port.
bool IsHere(const std::string& netdev, const Port& port, std::span<const Link> links) {
  const Link* link = FindLink(links, netdev);
  return link == nullptr ? links.empty() : port.netdev || link->kind != "veth";
}

bool IsStackedOn(const Link& upper, const Link& lower) {
  return upper.parent == lower.index || (lower.master == upper.index && !upper.vrf_table);
}

}  // namespace

const Link* FindLink(std::span<const Link> links, int index) {
  const auto found = std::ranges::find(links, index, &Link::index);
  return found == links.end() ? nullptr : &*found;
}

const Link* FindLink(std::span<const Link> links, std::string_view name) {
  const auto found = std::ranges::find(links, name, &Link::name);
  return found == links.end() ? nullptr : &*found;
}

std::optional<Gid> IpoibGid(const Link& link) { return EmbeddedGid(link, link.address); }

std::optional<Pkey> IpoibPkey(const Link& link) {
  const std::optional<Gid> group = EmbeddedGid(link, link.broadcast);
  if (!group) return std::nullopt;
  return Pkey{static_cast<std::uint16_t>(group->bytes[4] << 8 | group->bytes[5])};
}

void AttachNetdevs(Port& port, std::span<const Link> links) {
  std::vector<std::string>& names = port.netdevs;
  const auto add = [&](const std::string& name) {
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  };
  if (port.netdev) add(*port.netdev);
  if (port.Has(Cap::kIpoib)) {
    for (const Link& link : links) {
      if (RunsOn(link, port)) add(link.name);
    }
  }
  for (const GidEntry& entry : port.gids) {
    if (entry.netdev && IsHere(*entry.netdev, port, links)) add(*entry.netdev);
  }
  for (std::size_t i = 0; i < names.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
    const Link* lower = FindLink(links, names[i]);
    for (const Link& upper : links) {
      if (lower != nullptr && IsStackedOn(upper, *lower)) add(upper.name);
    }
  }
  if (!port.netdev && !names.empty()) port.netdev = names.front();
}

}  // namespace portcap
