#include "portcap/tools/hardware/infer_roles.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <set>

#include "portcap/capabilities/without_cm.h"
#include "portcap/tools/common/reach.h"

namespace portcap::hardware {
namespace {

using Entry = Roles::Entry;
using Group = std::vector<Entry*>;

void Assign(Entry& entry, Role role, std::string why) {
  entry.role = role;
  entry.why = std::move(why);
}

void Demote(Entry& entry, std::string why) {
  Assign(entry, entry.port->Has(Cap::kTechIb) ? Role::kStorage : Role::kFrontEnd, std::move(why));
}

bool CanCarryTraffic(const Port& port) {
  const auto routable = [](const GidEntry& entry) {
    return !IpAddress::FromGid(entry.gid).IsLinkLocal();
  };
  return IsActive(port) && (!port.Has(Cap::kEthAh) || port.unknown.contains("gids") ||
                            std::ranges::any_of(port.gids, routable));
}

// Null if the host has none.
const Link* LinkOfDefaultRoute(const Host& host) {
  const Route* best = nullptr;
  if (!host.ip) return nullptr;
  for (const Route& route : host.ip->routes) {
    if (route.table != kMainTable || route.to.length != 0 || route.hops.size() != 1) continue;
    if (route.to.address.family != Family::kInet) continue;
    if (best == nullptr || route.metric < best->metric) best = &route;
  }
  return best != nullptr ? FindLink(host.links, best->hops.front().link) : nullptr;
}

// The ports of one kind that are not yet set apart.
struct Kind {
  Group entries;
  std::set<std::string> cards;
  std::set<std::string> cards_beside_gpus;
  std::size_t active = 0;
  double gbps = 0;  // Of the fastest that is active.
  bool carries_traffic = false;

  const Port& example() const { return *entries.front()->port; }
  bool infiniband() const { return example().Has(Cap::kTechIb); }
};

using Kinds = std::map<std::string, Kind>;

Kinds KindsOf(std::span<Entry> entries) {
  Kinds kinds;
  for (Entry& entry : entries) {
    if (entry.role != Role::kCompute) continue;
    Kind& kind = kinds[entry.kind];
    kind.entries.push_back(&entry);
    kind.cards.insert(entry.card);
    if (!entry.gpus.empty()) kind.cards_beside_gpus.insert(entry.card);
    if (!IsActive(*entry.port)) continue;
    ++kind.active;
    kind.gbps = std::max(kind.gbps, entry.port->rate_gbps.value_or(1));
    kind.carries_traffic = kind.carries_traffic || CanCarryTraffic(*entry.port);
  }
  return kinds;
}

void SetApartUnusable(const PortTable& table, std::span<Entry> entries) {
  const auto opens = [](const Port& port) {
    return IsActive(port) && port.device.can_open != false;
  };
  const bool any_opens = std::ranges::any_of(table.ports, opens);
  const auto serves_from = [&](const std::optional<std::string>& address) {
    return address && std::ranges::any_of(table.ports, [&](const Port& port) {
             return port.device.pci_address == address && opens(port) && CanCarryTraffic(port);
           });
  };
  for (Entry& entry : entries) {
    const Port& port = *entry.port;
    if (entry.function != nullptr && entry.function->manages_nvswitch == true) {
      Assign(entry, Role::kSwitchManagement, "it leads only to this host's NVSwitches");
    } else if (!OffersRdma(port)) {
      Assign(entry, Role::kSpare, "it offers no RDMA");
    } else if (port.device.can_open == false && any_opens) {
      Assign(entry, Role::kSpare, "its device cannot be opened");
    } else if (entry.function != nullptr && serves_from(entry.function->physical_function)) {
      Assign(entry, Role::kSpare,
             "it is a virtual function, whose physical function is in use here");
    }
  }
}

// Without root, their shape gives them away: no card has four InfiniBand ports to the outside.
void SetApartNvSwitchPorts(const Kinds& kinds) {
  constexpr std::size_t kFunctions = 4;
  const auto is_unread = [](const Entry* entry) {
    return entry->function != nullptr && !entry->function->manages_nvswitch &&
           !entry->function->physical_function;
  };
  if (std::ranges::none_of(
          kinds, [](const auto& named) { return named.second.cards.size() >= kFunctions; }))
    return;
  for (const auto& [name, kind] : kinds) {
    if (!kind.infiniband() || kind.cards.size() != 1 || kind.entries.size() != kFunctions) continue;
    if (!std::ranges::all_of(kind.entries, is_unread)) continue;
    for (Entry* entry : kind.entries) {
      Assign(*entry, Role::kSwitchManagement,
             "it is one of four functions of one card, as NVSwitch ports are");
    }
  }
}

// Nobody fits such cards to leave them without cables.
bool IsPlainlyForFabric(const Kind& kind) {
  return kind.example().device.pci_address &&
         (kind.infiniband() || !kind.cards_beside_gpus.empty());
}

// The kind that the job's traffic is meant for. Null if no port is active.
const Kind* MainKind(const Kinds& kinds) {
  const auto rank = [&](const Kind& kind) {
    const auto is_another_way = [&](const auto& other) {
      return other.second.carries_traffic && other.second.infiniband() != kind.infiniband();
    };
    // Ethernet cards without addresses, beside InfiniBand that works, are not in use.
    const bool in_use = kind.carries_traffic || std::ranges::none_of(kinds, is_another_way);
    const std::size_t beside_gpus = kind.cards_beside_gpus.size();
    const std::size_t cards = kind.active > 1 || IsPlainlyForFabric(kind) ? kind.cards.size() : 1;
    return std::tuple(beside_gpus > 1 ? beside_gpus : 0, in_use,
                      kind.gbps * static_cast<double>(cards), kind.infiniband(), kind.gbps);
  };
  const Kind* main = nullptr;
  for (const auto& [name, kind] : kinds) {
    if (kind.active > 0 && (main == nullptr || rank(kind) > rank(*main))) main = &kind;
  }
  // Ports that are all down have no rate, so their number must speak for them.
  for (const auto& [name, kind] : kinds) {
    if (main == nullptr || kind.active > 0 || !IsPlainlyForFabric(kind) ||
        kind.cards == main->cards)
      continue;
    const bool wins_tie =
        kind.infiniband() && !main->infiniband() && main->cards_beside_gpus.empty();
    if (kind.cards.size() + (wins_tie ? 1 : 0) > main->cards.size()) main = &kind;
  }
  return main;
}

// A card that is alone beside its GPU is a rail, though it may have been replaced by another model.
void AdoptReplacements(const Kind& main, std::span<Entry> entries) {
  if (main.cards_beside_gpus.size() < 2) return;
  std::set<const PciFunction*> served;
  for (const Entry* rail : main.entries) served.insert(rail->gpus.begin(), rail->gpus.end());
  for (Entry& entry : entries) {
    const Port& port = *entry.port;
    if (entry.role != Role::kCompute || entry.gpus.empty() || served.contains(entry.gpus.front()))
      continue;
    if (cli::TransportOf(port) != cli::TransportOf(main.example())) continue;
    if (IsActive(port) && 4 * port.rate_gbps.value_or(main.gbps) < main.gbps) continue;
    entry.kind = main.entries.front()->kind;
  }
}

// A port that is down has either failed, or has no cable.
void SetApartUncabled(const Kind& kind, bool is_main) {
  struct Tally {
    std::size_t active = 0;
    std::size_t all = 0;
  };
  std::map<std::string, Tally> places;
  std::set<std::string> cards_in_use;
  for (const Entry* entry : kind.entries) {
    ++places[entry->place].all;
    if (!IsActive(*entry->port)) continue;
    ++places[entry->place].active;
    cards_in_use.insert(entry->card);
  }
  for (Entry* entry : kind.entries) {
    const Tally& place = places[entry->place];
    const Tally tally =
        place.all >= kEnoughToCompare ? place : Tally{kind.active, kind.entries.size()};
    const bool is_odd_one = 2 * tally.active > tally.all;
    const bool card_is_dead = !cards_in_use.contains(entry->card) && place.active > 0 &&
                              (place.active > 1 || IsPlainlyForFabric(kind));
    const bool all_are_dead = is_main && kind.active == 0;
    if (entry->port->state == PortState::kDown && !is_odd_one && !card_is_dead && !all_are_dead) {
      Assign(*entry, Role::kSpare, "it is down, and seems to have no cable");
    }
  }
}

// `way_out` is the link of the default route, or null.
void SetApartOtherKind(const Host& host, const Kind& kind, const Kind& main, bool has_rails,
                       const Link* way_out) {
  const Port& rail = main.example();
  for (Entry* entry : kind.entries) {
    const Port& port = *entry->port;
    // A software device makes its rate up, so only a row of like ports sets it apart.
    if (entry->role != Role::kCompute || (!has_rails && !port.device.pci_address)) continue;
    const bool other = &kind != &main;
    const double gbps = IsActive(port) ? port.rate_gbps.value_or(main.gbps) : main.gbps;
    const bool on_ethernet = !port.Has(Cap::kTechIb);
    if (cli::TransportOf(port) != cli::TransportOf(rail)) {
      if (main.cards.contains(entry->card) && gbps >= main.gbps) continue;
      Demote(*entry, fmt::format("it is {}, and the compute ports are {}", cli::TransportOf(port),
                                 cli::TransportOf(rail)));
    } else if (other && IsBonded(host, port) && !IsBonded(host, rail)) {
      Demote(*entry, "it is a bond, and the compute ports are not");
    } else if (other && (2 * kind.gbps <= main.gbps || main.active == 0)) {
      Demote(*entry, "it is a lesser card than " + rail.Name());
    } else if (other && main.cards_beside_gpus == main.cards && entry->gpus.empty()) {
      Demote(*entry, "the compute ports share PCIe switches with GPUs, and it does not");
    } else if (on_ethernet && (other || gbps < main.gbps) && way_out != nullptr &&
               port.HasNetdev(way_out->name)) {
      Demote(*entry, "it carries the default route, and differs from " + rail.Name());
    } else if (on_ethernet && entry->function == nullptr && 4 * gbps <= main.gbps) {
      // Its model is not known, so it takes a wide gap to tell it from a rail that is slow.
      Demote(*entry, "it is much slower than the others");
    }
  }
}

void SetApartOtherSubnets(std::span<Entry> entries) {
  std::map<std::string, Group> subnets;
  std::size_t all = 0;
  std::size_t idle = 0;
  for (Entry& entry : entries) {
    if (entry.role != Role::kCompute || !entry.port->Has(Cap::kTechIb)) continue;
    ++all;
    if (const std::string subnet = SubnetOf(*entry.port); !subnet.empty()) {
      subnets[subnet].push_back(&entry);
    } else {
      ++idle;
    }
  }
  std::size_t largest = 0;
  for (const auto& [subnet, group] : subnets) largest = std::max(largest, group.size());
  // Rails may each have a subnet, or two may share them, but then the subnets are of one size.
  const bool could_be_even = all == std::bit_ceil(largest) * subnets.size();
  if (could_be_even || largest == 1) return;
  for (const auto& [subnet, group] : subnets) {
    if (group.size() == largest || 2 * group.size() > largest + idle) continue;
    for (Entry* entry : group)
      Demote(*entry, "it is in another InfiniBand subnet than the compute ports");
  }
}

}  // namespace

void InferRoles(const Host& host, std::span<Entry> entries) {
  SetApartUnusable(host.table, entries);
  SetApartNvSwitchPorts(KindsOf(entries));
  const Kinds found = KindsOf(entries);
  const Kind* first_choice = MainKind(found);
  if (first_choice == nullptr) return;
  AdoptReplacements(*first_choice, entries);

  const Kinds kinds = KindsOf(entries);
  const Kind& main = kinds.at(first_choice->entries.front()->kind);
  const bool has_rails =
      std::ranges::any_of(kinds, [](const auto& named) { return named.second.cards.size() > 1; });
  const Link* way_out = LinkOfDefaultRoute(host);
  for (const auto& [name, kind] : kinds) {
    SetApartUncabled(kind, &kind == &main);
    SetApartOtherKind(host, kind, main, has_rails, way_out);
  }
  SetApartOtherSubnets(entries);
}

}  // namespace portcap::hardware
