#pragma once

#include <map>
#include <string>
#include <vector>

#include "portcap/addr/host.h"
#include "portcap/tools/hardware/hardware.h"

namespace portcap::hardware {

enum class Role {
  kCompute,           // A rail, for the job's own traffic.
  kStorage,           // On a lesser InfiniBand fabric.
  kFrontEnd,          // On the ordinary network.
  kSwitchManagement,  // Leads to the host's NVSwitches, and to no other host.
  kSpare,             // Of no use here: not cabled, not ours to open, or without RDMA.
};

constexpr auto NamesOf(Role) {
  using enum Role;
  return std::to_array<Named<Role>>({{kCompute, "compute"},
                                     {kStorage, "storage"},
                                     {kFrontEnd, "front_end"},
                                     {kSwitchManagement, "switch_management"},
                                     {kSpare, "spare"}});
}

// What each port is there for. No host says so, so this infers it from how the ports differ; those
// that nothing sets apart are for compute. It points into the host and its hardware.
class Roles {
 public:
  Roles(const Host& host, const Hardware& hardware);

  Role Of(const Port& port) const { return Find(port).role; }

  // What sets it apart from the compute ports. Empty for one of them.
  const std::string& Why(const Port& port) const { return Find(port).why; }

  // In the table's order.
  std::vector<const Port*> ActivePorts(Role role) const;

  // The active ports that `port` should equal, itself included if it is active: those of its role,
  // transport and model. Cards often have a second port for another purpose, so if there are
  // enough of them, only those in the same place on their card count.
  std::vector<const Port*> Peers(const Port& port) const;

  // What is known of one port.
  struct Entry {
    const Port* port = nullptr;
    const PciFunction* function = nullptr;
    std::string kind;                      // Its transport and model, and whether it is a bond.
    std::string card;                      // Its slot, or else its device.
    std::string place;                     // Which port of that card it is.
    std::vector<const PciFunction*> gpus;  // Those that share a PCIe switch with it.
    Role role = Role::kCompute;
    std::string why;
  };

 private:
  const Entry& Find(const Port& port) const { return entries_[indexes_.at(port.Name())]; }

  std::vector<Entry> entries_;
  std::map<std::string, std::size_t> indexes_;
};

bool HasNetdevOfKind(const Host& host, const Port& port, std::string_view kind);

// Whether the card does the bonding, or the kernel.
bool IsBonded(const Host& host, const Port& port);

// Tells InfiniBand subnets apart, though most keep the default prefix: "fe80::/64, manager's LID
// 1". Two that agree in both look like one. Empty until the port has a manager.
std::string SubnetOf(const Port& port);

}  // namespace portcap::hardware
