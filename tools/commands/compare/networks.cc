#include "portcap/tools/commands/compare/networks.h"

#include <algorithm>
#include <numeric>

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

}  // namespace

bool AreRouted(const End& a, const End& b) {
  for (const LinkAddress& here : a.addresses) {
    for (const LinkAddress& there : b.addresses) {
      if (Reaches(a, here, there) && Reaches(b, there, here)) return true;
    }
  }
  return false;
}

Networks::Networks(std::span<const NamedSnapshot> members) {
  for (const NamedSnapshot& member : members) {
    for (const Port& port : member.host.table.ports) {
      if (!IsActive(port) || !HasConnectionManager(port)) continue;
      ends_.push_back({&member, &port, AddressesOf(member.host, port)});
    }
  }
  std::map<std::pair<std::string, std::string_view>, Ends> named;
  for (const End& end : ends_) {
    named[{end.port->Name(), cli::TransportOf(*end.port)}].push_back(&end);
    for (const LinkAddress& address : end.addresses) {
      Ends& subnet = subnets_[address.prefix.Subnet().ToString()];
      if (subnet.empty() || subnet.back() != &end) subnet.push_back(&end);
    }
  }
  for (auto& [name, ends] : named) AddRail(std::move(ends));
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
