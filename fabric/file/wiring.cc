#include "portcap/fabric/file/wiring.h"

#include <fmt/core.h>

#include "portcap/fabric/file/values.h"

namespace portcap::fabric::file {
namespace {

constexpr std::size_t kMaxWires = 100'000;
constexpr std::size_t kMaxRouters = 256;
constexpr int kLastUnicastLid = 0xbfff;
constexpr std::uint32_t kMaxFrameSize = 65535;

std::string Describe(const Segment::Holder& holder) {
  return holder.host.empty() ? "a router"
                             : fmt::format("{} of host {}", holder.netdev, holder.host);
}

Result<double> AsBandwidth(const Node& node) {
  const std::optional<double> gbps = NumberIn(node);
  if (gbps >= Wire::kMinGbps) return *gbps;
  return node.IsNot(fmt::format("a number of Gb/s from {} up, such as 0.4", Wire::kMinGbps));
}

Result<Wire> ReadWire(const Node& node) {
  PORTCAP_TRY(node.Allow("a wire", {"name", "routers", "drop", "duplicate", "reorder", "delay",
                                    "from", "larger_than", "gbps"}));
  Wire wire{.name = PORTCAP_TRY(node.Need("name", AsName))};
  PORTCAP_TRY(node.ReadList("routers", kMaxRouters, wire.routers, AsAddress));
  PORTCAP_TRY(node.Read("drop", wire.faults.drop, AsChance));
  PORTCAP_TRY(node.Read("duplicate", wire.faults.duplicate, AsChance));
  PORTCAP_TRY(node.Read("reorder", wire.faults.reorder, AsChance));
  PORTCAP_TRY(node.Read("delay", wire.faults.delay, AsTime));
  PORTCAP_TRY(node.Read("from", wire.faults.from, AsName));
  PORTCAP_TRY(node.Read("larger_than", wire.faults.larger_than,
                        AsInteger<std::uint32_t>(0, kMaxFrameSize)));
  PORTCAP_TRY(node.Read("gbps", wire.gbps, AsBandwidth));
  return wire;
}

}  // namespace

Result<void> Segment::Plug(Port& port, const Node& where) {
  const LinkLayer link_layer =
      port.Has(Cap::kTechIb) ? LinkLayer::kInfiniBand : LinkLayer::kEthernet;
  if (link_layer_ == LinkLayer::kUnknown) {
    link_layer_ = link_layer;
    first_port_line_ = where.line;
  }
  if (link_layer != link_layer_) {
    return where.Refuse(
        fmt::format("{} is an {} port, but wire {} has an {} port (line {})", port.Name(),
                    NameOf(link_layer), wire_.name, NameOf(link_layer_), first_port_line_),
        "put InfiniBand and Ethernet ports on separate wires");
  }
  if (link_layer_ != LinkLayer::kInfiniBand) return {};
  if (last_lid_ == kLastUnicastLid) {
    return where.Refuse(fmt::format("wire {} has no LID left for {}", wire_.name, port.Name()),
                        "put some of its ports on another wire");
  }
  port.lid = ++last_lid_;
  port.sm_lid = kManagerLid;
  port.unknown.erase("lid");
  port.unknown.erase("sm_lid");
  return {};
}

Result<void> Segment::Claim(const IpAddress& address, const Holder& holder, const Node& where) {
  const auto [entry, fresh] = holders_.try_emplace(address.ToGid(), holder, where.line);
  const auto& [first, line] = entry->second;
  // Ports may share a netdev, and netdevs that are stacked on one another a link-local address.
  const bool shared = !holder.host.empty() && first.host == holder.host &&
                      (first.netdev == holder.netdev || address.IsLinkLocal());
  if (fresh || shared) return {};
  return where.Refuse(
      fmt::format("{} is on wire {} twice: {} has it (line {}), and so has {}", address.ToString(),
                  wire_.name, Describe(first), line, Describe(holder)),
      "change one address, or put one of them on another wire");
}

Result<Wiring> Wiring::Read(const Node& root) {
  Wiring wiring;
  for (const Node& node : PORTCAP_TRY(root.Items("wire", kMaxWires))) {
    const Wire wire = PORTCAP_TRY(ReadWire(node));
    if (wiring.segments_.contains(wire.name)) {
      return node.At("name").Refuse("there is already a wire named " + wire.name, "rename one");
    }
    Segment* segment = wiring.Add(wire);
    for (const IpAddress& router : wire.routers) {
      PORTCAP_TRY(segment->Claim(router, {}, node.At("routers")));
    }
    wiring.declared_ = true;
  }
  return wiring;
}

std::vector<Wire> Wiring::Wires() const {
  std::vector<Wire> wires;
  wires.reserve(names_.size());
  for (const std::string& name : names_) wires.push_back(segments_.at(name).wire());
  return wires;
}

Result<Segment*> Wiring::Named(const Node& name) {
  const std::string text = PORTCAP_TRY(AsText(name));
  if (declared_ && segments_.contains(text)) return &segments_.at(text);
  return name.Refuse(
      fmt::format("there is no wire named {}", Quote(text)),
      "declare it in a [[wire]] table" + (declared_ ? ", or use " + ListOf(names_, "or") : ""));
}

Segment* Wiring::DefaultFor(const Port& port) {
  if (port.Has(Cap::kTechIb)) return Add({.name = "ib"});
  return Add({.name = port.Has(Cap::kIwCm) ? "iwarp" : "roce"});
}

Segment* Wiring::Add(const Wire& wire) {
  const auto [entry, fresh] = segments_.try_emplace(wire.name, wire);
  if (fresh) names_.push_back(wire.name);
  return &entry->second;
}

}  // namespace portcap::fabric::file
