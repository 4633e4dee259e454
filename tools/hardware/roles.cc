#include "portcap/tools/hardware/roles.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "portcap/capabilities/without_cm.h"
#include "portcap/tools/common/reach.h"

namespace portcap::hardware {
namespace {

// Fewer ports than this show no pattern.
constexpr std::size_t kEnoughToCompare = 3;

bool CanCarryTraffic(const Port& port) {
  const auto routable = [](const GidEntry& entry) {
    return !IpAddress::FromGid(entry.gid).IsLinkLocal();
  };
  return IsActive(port) && (!port.Has(Cap::kEthAh) || port.unknown.contains("gids") ||
                            std::ranges::any_of(port.gids, routable));
}

// Of a group of ports. The greater is the likelier to be for compute.
struct Capacity {
  double usable_gbps = 0;
  double active_gbps = 0;
  double fastest_gbps = 0;

  void Add(const Port& port) {
    if (!IsActive(port)) return;
    const double rate = port.rate_gbps.value_or(1);
    usable_gbps += CanCarryTraffic(port) ? rate : 0;
    active_gbps += rate;
    fastest_gbps = std::max(fastest_gbps, rate);
  }

  auto operator<=>(const Capacity&) const = default;
};

template <typename Key>
const auto& Greatest(const std::map<Key, Capacity>& groups) {
  return *std::ranges::max_element(groups, {}, [](const auto& group) { return group.second; });
}

// mlx5 and bnxt_re make one device of a bond, and say so in its name.
bool IsBonded(const Host& host, const Port& port) {
  return port.device.name.find("_bond") != std::string::npos ||
         std::ranges::any_of(port.netdevs, [&](const std::string& name) {
           const Link* link = FindLink(host.links, name);
           return link != nullptr && link->kind == "bond";
         });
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

Role LesserRole(const Port& port) {
  return port.Has(Cap::kTechIb) ? Role::kStorage : Role::kFrontEnd;
}

}  // namespace

Roles::Roles(const Host& host, const Hardware& hardware) : host_(host), hardware_(hardware) {
  for (const Port& port : host.table.ports) {
    const PciFunction* function = hardware.FunctionOf(port);
    const std::string model = hardware.CardOf(port).board.value_or(
        function != nullptr ? function->Model() : port.device.driver.value_or(""));
    const std::string address = port.device.pci_address.value_or("");
    indexes_[port.Name()] = entries_.size();
    entries_.push_back(
        {.port = &port,
         .function = function,
         .kind = fmt::format("{} {}", cli::TransportOf(port), model),
         .place = fmt::format("{}/{}", address.substr(address.rfind('.') + 1), port.number)});
  }
  std::set<std::string> kinds;
  for (const Entry& entry : entries_) kinds.insert(entry.kind);
  has_rails_ = kinds.size() < entries_.size();

  SetApartUnusable();
  if (std::ranges::none_of(Undecided(), [](const Entry* entry) { return IsActive(*entry->port); }))
    return;
  SetApartUncabled();
  SetApartOtherTransports();
  SetApartOtherModels();
  RecogniseNvSwitchPorts();
  SetApartOtherSubnets();
}

std::vector<const Port*> Roles::ActivePorts(Role role) const {
  std::vector<const Port*> ports;
  for (const Entry& entry : entries_) {
    if (entry.role == role && IsActive(*entry.port)) ports.push_back(entry.port);
  }
  return ports;
}

std::vector<const Port*> Roles::Peers(const Port& port) const {
  const Entry& own = Find(port);
  std::vector<const Port*> of_kind;
  std::vector<const Port*> in_place;
  for (const Entry& entry : entries_) {
    if (entry.role != own.role || entry.kind != own.kind || !IsActive(*entry.port)) continue;
    of_kind.push_back(entry.port);
    if (entry.place == own.place) in_place.push_back(entry.port);
  }
  return in_place.size() >= kEnoughToCompare ? in_place : of_kind;
}

Roles::Group Roles::Undecided() {
  Group group;
  for (Entry& entry : entries_) {
    if (entry.role == Role::kCompute) group.push_back(&entry);
  }
  return group;
}

void Roles::SetApartUnusable() {
  const auto opens = [](const Port& port) {
    return IsActive(port) && port.device.can_open != false;
  };
  const bool any_opens = std::ranges::any_of(host_.table.ports, opens);
  const auto serves_from = [&](const std::optional<std::string>& address) {
    return address && std::ranges::any_of(host_.table.ports, [&](const Port& port) {
             return port.device.pci_address == address && opens(port) && CanCarryTraffic(port);
           });
  };
  for (Entry& entry : entries_) {
    const Port& port = *entry.port;
    if (entry.function != nullptr && entry.function->manages_nvswitch == true) {
      entry.Assign(Role::kSwitchManagement, "it leads only to this host's NVSwitches");
    } else if (!HasConnectionManager(port) && !OffersSrd(port)) {
      entry.Assign(Role::kSpare, "it offers no RDMA");
    } else if (port.device.can_open == false && any_opens) {
      entry.Assign(Role::kSpare, "its device cannot be opened");
    } else if (entry.function != nullptr && serves_from(entry.function->physical_function)) {
      entry.Assign(Role::kSpare,
                   "it is a virtual function, whose physical function is in use here");
    }
  }
}

// One port that is down among many of its kind has failed. If half are down, they have no cables.
void Roles::SetApartUncabled() {
  struct Tally {
    std::size_t active = 0;
    std::size_t all = 0;
  };
  std::map<std::string, Tally> of_kind;
  std::map<std::pair<std::string, std::string>, Tally> in_place;
  const Group group = Undecided();
  for (const Entry* entry : group) {
    for (Tally* tally : {&of_kind[entry->kind], &in_place[{entry->kind, entry->place}]}) {
      tally->active += IsActive(*entry->port) ? 1U : 0U;
      ++tally->all;
    }
  }
  for (Entry* entry : group) {
    const Tally& near = in_place[{entry->kind, entry->place}];
    const Tally& tally = near.all >= kEnoughToCompare ? near : of_kind[entry->kind];
    if (entry->port->state == PortState::kDown && 2 * tally.active <= tally.all) {
      entry->Assign(Role::kSpare, "it is down, and few ports like it are active");
    }
  }
}

void Roles::SetApartOtherTransports() {
  std::map<std::string_view, Capacity> transports;
  const Group group = Undecided();
  for (const Entry* entry : group) transports[cli::TransportOf(*entry->port)].Add(*entry->port);
  const auto& [main, capacity] = Greatest(transports);
  for (Entry* entry : group) {
    const Port& port = *entry->port;
    const std::string_view own = cli::TransportOf(port);
    const bool lesser = transports[own] < capacity && IsComparable(*entry);
    if (own != main && (lesser || IsBonded(host_, port))) {
      entry->Assign(LesserRole(port),
                    fmt::format("it is {}, and the compute ports are {}", own, main));
    }
  }
}

void Roles::SetApartOtherModels() {
  const std::vector<const PciFunction*> gpus = hardware_.Gpus();
  const auto is_beside_gpu = [&](const Entry* entry) {
    return entry->function != nullptr && std::ranges::any_of(gpus, [&](const PciFunction* gpu) {
             return AvoidsCpu(DistanceBetween(*gpu, *entry->function));
           });
  };
  std::map<std::string, Capacity> kinds;
  const Group group = Undecided();
  for (const Entry* entry : group) kinds[entry->kind].Add(*entry->port);
  const std::string main = Greatest(kinds).first;
  const double rate = kinds[main].fastest_gbps;
  Group rails = group;
  std::erase_if(rails, [&](const Entry* entry) { return entry->kind != main; });
  const Port& rail = *rails.front()->port;
  const bool rails_beside_gpus = std::ranges::all_of(rails, is_beside_gpu);
  const Link* way_out = LinkOfDefaultRoute(host_);

  for (Entry* entry : group) {
    const Port& port = *entry->port;
    if (cli::TransportOf(port) != cli::TransportOf(rail) || !IsComparable(*entry)) continue;
    const bool other = entry->kind != main;
    const double own_rate = IsActive(port) ? port.rate_gbps.value_or(rate) : rate;
    const bool on_ethernet = !port.Has(Cap::kTechIb);
    // A like card that is slow is a rail with a fault. Without a board's id, it takes a wide gap.
    if (other ? 2 * kinds[entry->kind].fastest_gbps <= rate
              : on_ethernet && !hardware_.CardOf(port).board && 4 * own_rate <= rate) {
      entry->Assign(LesserRole(port),
                    fmt::format("it is much slower than {}, and not of its model", rail.Name()));
    } else if (other && rails_beside_gpus && !is_beside_gpu(entry)) {
      entry->Assign(LesserRole(port),
                    "the compute ports share PCIe switches with GPUs, and it does not");
    } else if (other && on_ethernet && IsBonded(host_, port) && !IsBonded(host_, rail)) {
      entry->Assign(Role::kFrontEnd, "it is a bond, and of another model than " + rail.Name());
    } else if ((other || own_rate < rate) && on_ethernet && way_out != nullptr &&
               port.HasNetdev(way_out->name)) {
      entry->Assign(Role::kFrontEnd,
                    "it carries the default route, and differs from " + rail.Name());
    }
  }
}

// Without root, their shape gives them away: no card has four InfiniBand ports to the outside.
void Roles::RecogniseNvSwitchPorts() {
  constexpr std::size_t kFunctions = 4;
  std::map<std::string, Group> slots;
  for (Entry& entry : entries_) {
    const PciFunction* function = entry.function;
    if (entry.role != Role::kStorage || function == nullptr) continue;
    if (function->manages_nvswitch || function->physical_function) continue;
    slots[function->Slot()].push_back(&entry);
  }
  for (const auto& [slot, group] : slots) {
    if (group.size() != kFunctions) continue;
    for (Entry* entry : group) {
      entry->Assign(Role::kSwitchManagement,
                    "it is one of four slow functions of one card, as NVSwitch ports are");
    }
  }
}

// Rails may each have a subnet of their own, but then the subnets are of one size.
void Roles::SetApartOtherSubnets() {
  std::map<std::string, Group> subnets;
  std::size_t idle = 0;  // They may belong to any.
  for (Entry* entry : Undecided()) {
    if (!entry->port->Has(Cap::kTechIb)) continue;
    if (const std::string subnet = SubnetOf(*entry->port); !subnet.empty()) {
      subnets[subnet].push_back(entry);
    } else {
      ++idle;
    }
  }
  std::size_t largest = 0;
  for (const auto& [subnet, group] : subnets) largest = std::max(largest, group.size());
  for (const auto& [subnet, group] : subnets) {
    if (2 * (group.size() + idle) > largest) continue;
    for (Entry* entry : group) {
      entry->Assign(Role::kStorage, "it is in another InfiniBand subnet than the compute ports");
    }
  }
}

std::string SubnetOf(const Port& port) {
  if (!IsActive(port) || port.sm_lid.value_or(0) == 0 || port.gids.empty()) return "";
  const Prefix prefix{IpAddress::FromGid(port.gids.front().gid), 64};
  return fmt::format("{}, manager's LID {}", prefix.Subnet().ToString(), *port.sm_lid);
}

}  // namespace portcap::hardware
