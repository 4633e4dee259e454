#include "portcap/addr/linux/lazy_resolver.h"

#include <algorithm>
#include <iterator>

#include "portcap/addr/linux/read_system.h"
#include "portcap/addr/routing.h"
#include "portcap/base/bytes.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

using Links = std::vector<const Link*>;

// Those whose port rdma_cm may look for.
Links LinksTried(const Host& host, const IpAddress& destination, const IpAddress* source) {
  if (source != nullptr && !source->IsAny()) return FindOwners(host, *source);
  const Link* bound = destination.scope == 0 ? nullptr : FindLink(host.links, destination.scope);
  Links links;
  for (const Result<Egress>& egress : FindEgresses(host, {destination, {}, bound})) {
    if (egress) links.push_back(egress->link);
  }
  return links;
}

// The link, and all that it is stacked on or is the master of.
Links StackOf(const Link& top, std::span<const Link> links) {
  Links stack{&top};
  for (std::size_t i = 0; i < stack.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
    for (const Link& lower : links) {
      const bool beneath = stack[i]->parent == lower.index || lower.master == stack[i]->index;
      if (beneath && std::ranges::count(stack, &lower) == 0) stack.push_back(&lower);
    }
  }
  return stack;
}

// A VXLAN, or a macvlan of another namespace's netdev, gets GIDs on a port that no Link leads to.
bool MayHideLowers(const Link* link) {
  constexpr std::string_view kPlain[] = {"", "dummy", "veth", "bond", "team", "bridge", "vrf"};
  return !link->parent && std::ranges::count(kPlain, link->kind) == 0;
}

// False only if the port's outline shows that it has nothing to do with the top of this stack.
bool MayServe(const Port& outline, const Links& stack, std::span<const Link> links) {
  const Link& link = *stack.front();
  if (!outline.caps.Get(Cap::kTechIb).has_value()) return true;
  const bool ipoib = link.arp_type == ArpType::kInfiniBand;
  if (ipoib || outline.Has(Cap::kTechIb)) return ipoib && outline.Has(Cap::kTechIb);

  const Link* own = outline.netdev ? FindLink(links, *outline.netdev) : nullptr;
  if (own == nullptr || std::ranges::count(stack, own) > 0) return true;
  if (std::ranges::any_of(stack, MayHideLowers)) return true;
  // iWARP also serves what its VLAN is on, and on older kernels any link with its MAC address.
  const auto mac = Load<Gid>(std::as_bytes(std::span(link.address.bytes)));
  return outline.Has(Cap::kIwCm) &&
         (own->parent || std::ranges::count(outline.gids, mac, &GidEntry::gid) > 0);
}

}  // namespace

Result<LazyResolver> LazyResolver::Open(VerbsProber verbs, Duration device_timeout) {
  Host host = PORTCAP_TRY(ReadSystem());
  host.table = PORTCAP_TRY(ReadLiveTable(host.links, verbs, device_timeout,
                                         [](const std::string&) { return Depth::kOutline; }));
  return LazyResolver(std::move(host), std::move(verbs), device_timeout);
}

Result<Result<Path, NoPath>> LazyResolver::Resolve(const Address& destination,
                                                   const std::optional<Address>& source) {
  if (const auto* to = std::get_if<IpAddress>(&destination); to != nullptr && host_.ip) {
    const IpAddress* from = source ? std::get_if<IpAddress>(&*source) : nullptr;
    for (const Link* link : LinksTried(host_, *to, from)) {
      const Links stack = StackOf(*link, host_.links);
      PORTCAP_TRY(ReadWhole([&](const Port& port) { return MayServe(port, stack, host_.links); }));
    }
    // A remedy or a warning may point at any port.
    Result<Path, NoPath> path = portcap::Resolve(host_, destination, source);
    if (path && path->warnings.empty()) return path;
  }
  PORTCAP_TRY(ReadWhole([](const Port&) { return true; }));
  return portcap::Resolve(host_, destination, source);
}

Result<void> LazyResolver::ReadWhole(const std::function<bool(const Port&)>& matters) {
  std::vector<Port>& ports = host_.table.ports;
  std::set<std::string> wanted;
  for (const Port& port : ports) {
    const Device& device = port.device;
    if (!device.timed_out && !whole_.contains(device.name) && matters(port)) {
      wanted.insert(device.name);
    }
  }
  if (wanted.empty()) return {};
  PortTable read =
      PORTCAP_TRY(ReadLiveTable(host_.links, verbs_, timeout_, [&](const std::string& name) {
        return wanted.contains(name) ? Depth::kWhole : Depth::kNothing;
      }));
  std::erase_if(ports, [&](const Port& port) { return wanted.contains(port.device.name); });
  std::ranges::move(read.ports, std::back_inserter(ports));
  std::ranges::sort(ports, [](const Port& a, const Port& b) {
    return a.device.name == b.device.name ? a.number < b.number
                                          : NaturalLess(a.device.name, b.device.name);
  });
  std::ranges::move(read.unread, std::back_inserter(host_.table.unread));
  whole_.merge(wanted);
  return {};
}

}  // namespace portcap
