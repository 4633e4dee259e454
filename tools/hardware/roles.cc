#include "portcap/tools/hardware/roles.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/tools/common/reach.h"
#include "portcap/tools/hardware/infer_roles.h"

namespace portcap::hardware {

Roles::Roles(const Host& host, const Hardware& hardware) {
  const std::vector<const PciFunction*> gpus = hardware.Gpus();
  for (const Port& port : host.table.ports) {
    const PciFunction* function = hardware.FunctionOf(port);
    const std::string model = hardware.CardOf(port).board.value_or(
        function != nullptr ? function->Model() : port.device.driver.value_or(""));
    const std::string address = port.device.pci_address.value_or(port.device.name + ".0");
    const std::size_t dot = address.rfind('.');
    indexes_[port.Name()] = entries_.size();
    Entry& entry = entries_.emplace_back(
        Entry{.port = &port,
              .function = function,
              .kind = fmt::format("{} {} {}", cli::TransportOf(port), model, IsBonded(host, port)),
              .card = address.substr(0, dot),
              .place = fmt::format("{}/{}", address.substr(dot + 1), port.number)});
    for (const PciFunction* gpu : gpus) {
      if (function != nullptr && AvoidsCpu(DistanceBetween(*gpu, *function)))
        entry.gpus.push_back(gpu);
    }
  }
  InferRoles(host, entries_);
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

bool HasNetdevOfKind(const Host& host, const Port& port, std::string_view kind) {
  return std::ranges::any_of(port.netdevs, [&](const std::string& name) {
    const Link* link = FindLink(host.links, name);
    return link != nullptr && link->kind == kind;
  });
}

// mlx5 and bnxt_re make one device of a bond, and say so in its name.
bool IsBonded(const Host& host, const Port& port) {
  return port.device.name.find("_bond") != std::string::npos || HasNetdevOfKind(host, port, "bond");
}

std::string SubnetOf(const Port& port) {
  if (!IsActive(port) || port.sm_lid.value_or(0) == 0 || port.gids.empty()) return "";
  const Prefix prefix{IpAddress::FromGid(port.gids.front().gid), 64};
  return fmt::format("{}, manager's LID {}", prefix.Subnet().ToString(), *port.sm_lid);
}

}  // namespace portcap::hardware
