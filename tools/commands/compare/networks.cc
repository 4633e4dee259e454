#include "portcap/tools/commands/compare/networks.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <set>

#include "portcap/addr/link_addresses.h"
#include "portcap/tools/common/reach.h"

namespace portcap::compare {
namespace {

bool Reaches(const End& from, const LinkAddress& own, const LinkAddress& other) {
  const IpAddress& peer = other.prefix.address;
  return own.prefix.Contains(peer) ||
         cli::ReachOf(from.member->host, *own.link, own.prefix.address, peer) != cli::Reach::kNone;
}

// Disjoint sets of the numbers below a size.
class Partition {
 public:
  explicit Partition(std::size_t size) : parents_(size) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  std::size_t Root(std::size_t n) {
    while (parents_[n] != n) n = parents_[n] = parents_[parents_[n]];
    return n;
  }
  void Join(std::size_t a, std::size_t b) {
    const std::size_t root = Root(a);
    parents_[Root(b)] = root;
  }

 private:
  std::vector<std::size_t> parents_;
};

// The hosts that have the same names for their ports of one transport: their ends, by name.
using Layout = std::map<std::string, Ends>;

Ends Merged(const Ends& a, const Ends& b) {
  Ends both;
  std::ranges::merge(a, b, std::back_inserter(both));
  return both;
}

// Pairs each port with the closest free port of the other layout, going by the first host of each.
// If no two can talk, the first two stand for all, so that the checks can say why.
void PairLayouts(const Layout& a, const Layout& b, std::vector<Ends>& rails) {
  std::set<const Ends*> taken;
  for (const Closeness wanted : {Closeness::kOneSubnet, Closeness::kRouted, Closeness::kUnknown}) {
    if (wanted == Closeness::kUnknown && !taken.empty()) return;
    for (const auto& [name, here] : a) {
      for (const auto& [other_name, there] : b) {
        if (taken.contains(&here) || taken.contains(&there) ||
            Affinity(*here.front(), *there.front()) != wanted)
          continue;
        taken.insert({&here, &there});
        rails.push_back(Merged(here, there));
      }
    }
  }
  if (taken.empty()) rails.push_back(Merged(a.begin()->second, b.begin()->second));
}

// Returns whether it had time for every pair of layouts.
bool PairAll(const std::map<std::set<std::string>, Layout>& layouts, std::vector<Ends>& rails) {
  // Hosts with one port leave no choice, so they make one rail however many names they have.
  Ends lone;
  for (const auto& [names, layout] : layouts) {
    if (names.size() == 1) std::ranges::copy(layout.begin()->second, std::back_inserter(lone));
  }
  std::ranges::sort(lone);
  if (!lone.empty()) rails.push_back(std::move(lone));

  constexpr int kMaxPairs = 128;
  int pairs = 0;
  for (auto a = layouts.begin(); a != layouts.end(); ++a) {
    if (a->first.size() == 1) continue;
    const auto in_a = [&](const std::string& name) { return a->first.contains(name); };
    for (const auto& [names, layout] : layouts) {
      if ((names.size() > 1 && names < a->first) || std::ranges::any_of(names, in_a)) continue;
      if (++pairs > kMaxPairs) return false;
      PairLayouts(a->second, layout, rails);
    }
  }
  return true;
}

}  // namespace

bool AreRouted(const End& a, const End& b) {
  for (const LinkAddress& here : a.addresses) {
    for (const LinkAddress& there : b.addresses) {
      if (Reaches(a, here, there) && Reaches(b, there, here)) return true;
    }
  }
  return false;
}

bool InOtherIbSubnets(const End& a, const End& b) {
  const Port& x = *a.port;
  const Port& y = *b.port;
  if (x.sm_lid && y.sm_lid && x.sm_lid != y.sm_lid) return true;
  return !x.gids.empty() && !y.gids.empty() &&
         x.gids.front().gid.subnet_prefix() != y.gids.front().gid.subnet_prefix();
}

bool CanTalk(Pkey a, Pkey b) {
  return a.partition() == b.partition() && (a.full_member() || b.full_member());
}

bool IsUsable(const HostFacts& subject, const Port& port) {
  if (port.device.can_open == false) return false;
  if (port.Has(Cap::kEthAh) && port.gids.empty() && !port.unknown.contains("gids")) return false;
  const doctor::DeviceFacts* device = subject.facts.Of(port.device);
  return device == nullptr ||
         (device->node.access == doctor::Access::kGranted && device->provider != false);
}

Closeness Affinity(const End& a, const End& b) {
  using enum Closeness;
  if (cli::TransportOf(*a.port) != cli::TransportOf(*b.port)) return kApart;
  for (const LinkAddress& here : a.addresses) {
    const auto beside = [&](const LinkAddress& there) {
      return here.prefix.Subnet() == there.prefix.Subnet();
    };
    if (std::ranges::any_of(b.addresses, beside)) return kOneSubnet;
  }
  if (a.port->Has(Cap::kTechIb)) return InOtherIbSubnets(a, b) ? kApart : kUnknown;
  if (!a.member->host.ip || !b.member->host.ip || (a.addresses.empty() && b.addresses.empty()))
    return kUnknown;
  return AreRouted(a, b) ? kRouted : kApart;
}

Networks::Networks(std::span<const NamedSnapshot> members) {
  for (const NamedSnapshot& member : members) AddEnds(member);
  std::map<std::pair<std::string, std::string_view>, Ends> named;
  for (const End& end : ends_) {
    named[{end.port->Name(), cli::TransportOf(*end.port)}].push_back(&end);
    for (const LinkAddress& address : end.addresses) {
      Ends& subnet = subnets_[address.prefix.Subnet().ToString()];
      if (subnet.empty() || subnet.back() != &end) subnet.push_back(&end);
    }
  }
  std::vector<Ends> paired = PairUnlikeNames();
  for (auto& entry : named) {
    const auto holds_it = [&](const Ends& rail) {
      return std::ranges::includes(rail, entry.second);
    };
    if (std::ranges::none_of(paired, holds_it)) AddRail(std::move(entry.second));
  }
  for (Ends& ends : paired) AddRail(std::move(ends));
}

void Networks::AddEnds(const NamedSnapshot& member) {
  const std::vector<Port>& ports = member.host.table.ports;
  const bool any_usable = std::ranges::any_of(
      ports, [&](const Port& port) { return IsActive(port) && IsUsable(member, port); });
  for (const Port& port : ports) {
    if (!IsActive(port) || (any_usable && !IsUsable(member, port))) continue;
    if (HasConnectionManager(port)) {
      ends_.push_back({&member, &port, AddressesOf(member.host, port)});
    } else if (port.caps.Get(Cap::kIbCm).has_value()) {
      others_.push_back({&member, &port});
    }
  }
}

std::vector<Ends> Networks::PairUnlikeNames() {
  std::map<std::string_view, std::map<std::set<std::string>, Layout>> by_transport;
  for (const End& end : ends_) {
    if (&end != Of(end.member).data()) continue;
    std::map<std::string_view, Ends> own;
    for (const End& each : Of(end.member)) own[cli::TransportOf(*each.port)].push_back(&each);
    for (const auto& [transport, ends] : own) {
      std::set<std::string> names;
      for (const End* each : ends) names.insert(each->port->Name());
      Layout& layout = by_transport[transport][names];
      for (const End* each : ends) layout[each->port->Name()].push_back(each);
    }
  }
  std::vector<Ends> rails;
  for (const auto& [transport, layouts] : by_transport) {
    if (!PairAll(layouts, rails)) all_paired_ = false;
  }
  return rails;
}

Ends Networks::All() const {
  Ends all;
  all.reserve(ends_.size());
  for (const End& end : ends_) all.push_back(&end);
  return all;
}

Ends Networks::AllWithOthers() const {
  Ends all = All();
  for (const End& end : others_) all.push_back(&end);
  std::ranges::sort(all, {}, [](const End* end) { return std::pair(end->member, end->port); });
  return all;
}

std::span<const End> Networks::Of(const NamedSnapshot* member) const {
  return std::ranges::equal_range(ends_, member, {}, &End::member);
}

void Networks::AddRail(Ends ends) {
  Rail rail{std::move(ends)};
  std::map<std::string, std::size_t> counts;
  std::size_t most = 0;
  for (const End* end : rail.ends) {
    for (const LinkAddress& address : end->addresses) {
      const std::size_t count = ++counts[address.prefix.Subnet().ToString()];
      if (count > most) std::tie(most, rail.model) = std::pair(count, end);
    }
  }
  for (const End* end : rail.ends) {
    if (end == rail.model || end->addresses.empty()) continue;
    if (!AreRouted(*end, *rail.model)) rail.cut_off.push_back(end);
  }
  rails_.push_back(std::move(rail));
}

std::vector<Ends> Networks::Islands() const {
  Partition partition(ends_.size());
  const auto number = [&](const End* end) { return static_cast<std::size_t>(end - ends_.data()); };
  for (const auto& [name, ends] : subnets_) {
    std::map<std::string_view, const End*> firsts;
    for (const End* end : ends) {
      const End* first = firsts.try_emplace(cli::TransportOf(*end->port), end).first->second;
      partition.Join(number(first), number(end));
    }
  }
  for (const Rail& rail : rails_) {
    const End* first = rail.model != nullptr ? rail.model : rail.ends.front();
    for (const End* end : rail.ends) {
      const bool apart =
          !end->port->Has(Cap::kTechIb) && std::ranges::binary_search(rail.cut_off, end);
      if (!apart) partition.Join(number(first), number(end));
    }
  }
  std::map<std::size_t, Ends> by_root;
  for (const End& end : ends_) by_root[partition.Root(number(&end))].push_back(&end);
  std::vector<Ends> islands;
  for (auto& [root, ends] : by_root) {
    if (ends.front()->member != ends.back()->member) islands.push_back(std::move(ends));
  }
  return islands;
}

}  // namespace portcap::compare
