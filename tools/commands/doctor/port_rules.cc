// Whether the ports are there and up, and what kind they are.

#include <fmt/core.h>

#include <algorithm>

#include "portcap/addr/link_addresses.h"
#include "portcap/capabilities/drivers.h"
#include "portcap/capabilities/without_cm.h"
#include "portcap/tools/commands/doctor/rules.h"
#include "portcap/tools/common/port_view.h"
#include "portcap/tools/common/words.h"

namespace portcap::doctor {
namespace {

void CheckCount(const HostFacts& subject, Report& report) {
  const PortTable& table = subject.host.table;
  std::vector<std::string> idle;
  for (const Port& port : table.ports) {
    if (!IsActive(port)) idle.push_back(StateText(port));
  }
  const std::size_t active = table.ports.size() - idle.size();
  const auto is_down = [](const Port& port) { return port.state == PortState::kDown; };

  if (table.ports.empty() && table.unread.empty()) {
    const auto& network = subject.facts.network_namespace;
    const bool hidden = network && !network->initial && network->exclusive == true;
    report.Add({.id = Id::kNoPorts,
                .severity = Severity::kError,
                .cause = hidden ? "no RDMA device is in this network namespace, and the host "
                                  "keeps each to one namespace"
                                : "there are no RDMA ports",
                .advice = hidden ? "on the host: rdma dev set DEVICE netns NAMESPACE"
                          : !CardsWithoutDevice(subject).empty()
                              ? "see what is said of the card"
                              : "load the card's driver, such as mlx5_ib; without a card: "
                                "rdma link add rxe0 type rxe netdev NETDEV"});
  } else if (active == 0 && !table.ports.empty()) {
    const bool all_down = table.unread.empty() && std::ranges::all_of(table.ports, is_down);
    report.Add(
        {.id = Id::kNoActivePort,
         .severity = Severity::kError,
         .cause = all_down ? "every RDMA port is down" : "no RDMA port is known to be active",
         .evidence = idle,
         .advice = all_down ? "bring one up, as its port_down finding says"
                            : "see the other findings, and what was not checked"});
  }
}

void ReportUnreadable(const std::string& device, const std::string& reason, Severity severity,
                      Report& report) {
  report.Add({.id = Id::kDeviceUnreadable,
              .severity = severity,
              .cause = fmt::format("{} could not be read: {}", device, reason),
              .advice = "look for its driver's complaints in dmesg"});
}

// A virtual function has no cable of its own.
std::string AdviceForDown(const HostFacts& subject, const Port& port) {
  const hardware::PciFunction* function = subject.facts.hardware.FunctionOf(port);
  const bool is_virtual = function != nullptr && function->physical_function;
  if (!port.Has(Cap::kTechIb)) {
    return is_virtual ? "check its physical function, and: ip link set dev PF vf N state auto"
                      : "check the cable and the switch port";
  }
  if (is_virtual || port.physical_state == PhysicalState::kLinkUp) {
    return "a virtual function needs a subnet manager with virtualization on (virt_enabled 2), a "
           "port GUID, and: ip link set dev PF vf N state auto";
  }
  return port.physical_state == PhysicalState::kDisabled ? "enable the port, as with ibportstate"
                                                         : "check the cable and the switch port";
}

void ReportDown(const HostFacts& subject, const Roles& roles, const Port& port, Report& report) {
  const Host& host = subject.host;
  Finding finding{.id = Id::kPortDown, .port = port.Name(), .cause = StateText(port)};
  if (port.physical_state) finding.cause += fmt::format(" ({})", NameOf(*port.physical_state));

  const std::vector<LinkAddress> addresses = AddressesOf(host, port);
  const auto has_other_way = [&](const LinkAddress& held) {
    return std::ranges::any_of(PortsUnder(host, *held.link),
                               [](const Port* other) { return IsActive(*other); });
  };
  if (!addresses.empty()) {
    const bool covered = std::ranges::all_of(addresses, has_other_way);
    finding.severity = ErrorIf(!covered);
    finding.cause +=
        covered ? ", which leaves its addresses to another port" : ", yet it has an address";
    for (const LinkAddress& held : addresses) finding.evidence.push_back(held.ToString());
  } else if (const GidEntry* gid = RoutableGid(host, port)) {
    finding.severity = Severity::kError;
    finding.cause += ", yet it has an address";
    finding.evidence = {"GID " + GidText(*gid)};
  } else if (const std::size_t peers = roles.Peers(port).size();
             peers > 0 && roles.Of(port) != Role::kSpare) {
    finding.severity = Severity::kWarning;
    finding.cause += fmt::format(", unlike {} of its kind", cli::Counted(peers, "other port"));
  } else if (roles.Of(port) == Role::kCompute && roles.ActivePorts(Role::kCompute).empty() &&
             std::ranges::any_of(host.table.ports, IsActive)) {
    finding.severity = Severity::kError;
    finding.cause += ", which leaves no compute port";
  } else {
    finding.severity = Severity::kNote;
    finding.cause += ", and no address shows that it is in use";
  }

  const Link* link = port.netdev ? FindLink(host.links, *port.netdev) : nullptr;
  if (link != nullptr && !link->up && !port.Has(Cap::kTechIb)) {
    finding.advice = "set its netdev up";
    finding.command = fmt::format("ip link set dev {} up", ShellQuote(link->name));
  } else {
    finding.advice = AdviceForDown(subject, port);
  }
  report.Add(std::move(finding));
}

void CheckState(const HostFacts& subject, const Roles& roles, const Port& port, Report& report) {
  if (!port.state) return;
  const bool waiting = port.state == PortState::kInit || port.state == PortState::kArmed;
  if (port.Has(Cap::kIbSa) && (waiting || (IsActive(port) && port.sm_lid == 0))) {
    report.Add(
        {.id = Id::kNoSubnetManager,
         .severity = ErrorIf(waiting),
         .port = port.Name(),
         .cause =
             StateText(port) + (waiting ? ": it has a link, but no subnet manager has activated it"
                                        : ", but knows no subnet manager, so path queries fail"),
         .advice = roles.Of(port) == Role::kSwitchManagement
                       ? "start NVIDIA's fabric manager, which needs the module ib_umad"
                       : "start one subnet manager for the fabric: on a switch, or opensm on a "
                         "host"});
  } else if (!IsActive(port)) {
    ReportDown(subject, roles, port, report);
  }
}

void CheckActiveLink(const Host& host, const Port& port, Report& report) {
  if (port.Has(Cap::kTechIb) && port.lanes && port.lanes->starts_with("1X")) {
    report.Add({.id = Id::kNarrowLink,
                .severity = Severity::kNote,
                .port = port.Name(),
                .cause = fmt::format("{} runs on one lane ({})", port.Name(), *port.lanes),
                .advice = "unless the cable is a splitter, reseat or replace it"});
  }
  if (!port.Has(Cap::kEthAh)) return;
  if (port.lid > 0) {
    report.Add({.id = Id::kLidOnEthernet,
                .severity = Severity::kNote,
                .port = port.Name(),
                .cause = fmt::format("{} is RoCE, so its LID of {} means nothing; programs that "
                                     "take a LID for InfiniBand fail with EINVAL",
                                     port.Name(), *port.lid),
                .advice = "go by the link layer, and address by GID with a global route header"});
  }
  const Link* link = port.netdev ? FindLink(host.links, *port.netdev) : nullptr;
  if (link != nullptr && port.mtu && port.mtu < port.max_mtu) {
    report.Add({.id = Id::kSmallMtu,
                .severity = Severity::kNote,
                .port = port.Name(),
                .cause = fmt::format("{} has MTU {}, which gives {} an RDMA MTU of {}, not {}",
                                     link->name, link->mtu, port.Name(), *port.mtu, *port.max_mtu),
                .advice = fmt::format("use a path MTU of at most {} at both ends, or raise the "
                                      "MTU on every host and switch",
                                      *port.mtu)});
  }
}

// `port` is the first of its device.
void CheckDevice(const Port& port, Role role, Report& report) {
  constexpr int kFewQueuePairs = 16;
  const Device& device = port.device;
  if (device.timed_out) {
    ReportUnreadable(device.name, "it timed out, as wedged firmware does", Severity::kError,
                     report);
  }
  if (HasConnectionManager(port) && device.node_guid == Guid{}) {
    report.Add({.id = Id::kZeroNodeGuid,
                .severity = ErrorIf(role != Role::kSpare),
                .port = port.Name(),
                .cause = fmt::format("the node GUID of {} is zero, so librdmacm cannot use it: it "
                                     "gives ENODEV, or crashes",
                                     device.name),
                .advice = fmt::format("give the virtual function one, then bind its driver "
                                      "again: ip link set dev PF vf N {}",
                                      port.Has(Cap::kTechIb) ? "node_guid GUID" : "mac MAC")});
  }
  // Drivers that keep no total give zero.
  const ReadDepthLimits depth = device.read_depth.value_or(ReadDepthLimits{});
  if (depth.incoming > 0 && depth.incoming_per_device > 0 &&
      depth.incoming_per_device / depth.incoming < kFewQueuePairs) {
    const auto served = static_cast<std::size_t>(depth.incoming_per_device / depth.incoming);
    report.Add(
        {.id = Id::kReadBudget,
         .severity = Severity::kWarning,
         .port = port.Name(),
         .cause = fmt::format("{} serves {} RDMA READs in all, enough for {} at full depth; "
                              "the next may fail with EINVAL",
                              device.name, depth.incoming_per_device, cli::Counted(served, "QP")),
         .evidence = {fmt::format("max_qp_init_rd_atom {}, max_qp_rd_atom {}, "
                                  "max_res_rd_atom {}",
                                  depth.outgoing, depth.incoming, depth.incoming_per_device)},
         .advice = "share the total among the QPs, with a lower max_dest_rd_atomic"});
  }
}

// siw and erdma make real sockets, and so need no daemon to hold their port numbers. siw may borrow
// the PCI address of its netdev.
bool OffloadsTcp(const Port& port) {
  return port.Has(Cap::kIwCm) && port.device.pci_address && port.device.driver != "siw" &&
         port.device.driver != "erdma";
}

void CheckIwarp(const Facts& facts, const Port& port, Report& report) {
  Finding note{.id = Id::kIwarpNeedsCm,
               .severity = Severity::kNote,
               .port = port.Name(),
               .cause = port.Name() +
                        " is iWARP: it connects only through rdma_cm, has no UD, and its GID is "
                        "not an address",
               .advice =
                   "use programs that call rdma_cm, such as perftest with -R; NCCL and UCX "
                   "cannot use it"};
  if (const DeviceFacts* device = facts.Of(port.device);
      device != nullptr && device->shared_receive_queues) {
    note.evidence = {
        fmt::format("it has {}shared receive queues", *device->shared_receive_queues ? "" : "no ")};
  }
  report.Add(std::move(note));

  if (!OffloadsTcp(port)) return;
  if (!facts.port_mapper) {
    SkipFor(facts, "port_mapper", "iwpmd, for " + port.Name(), report);
  } else if (!*facts.port_mapper) {
    report.Add({.id = Id::kNoPortMapper,
                .severity = Severity::kWarning,
                .port = port.Name(),
                .cause = fmt::format("{} runs TCP in hardware, and iwpmd is not running, so its "
                                     "port numbers can collide with the host's",
                                     port.Name()),
                .advice = "start the port mapper, which comes with rdma-core",
                .command = "systemctl start iwpmd"});
  }
}

void ReportRaw(const PortTable& table, const Port& port, Report& report) {
  Finding finding{
      .id = Id::kRawPort,
      .severity = std::ranges::any_of(table.ports, OffersRdma) ? Severity::kNote : Severity::kError,
      .port = port.Name(),
      .cause = port.Name() +
               " offers raw packets, as DPDK uses, but no RDMA; NCCL takes it even so, "
               "and cannot connect",
      .advice = "leave it out, as `portcap env` does"};
  if (port.device.driver == "mana") {
    finding.advice =
        "MANA has RDMA only on its first port, in some sizes of VM, and with a recent kernel";
  } else if (TraitsOf(port.device).name == "mlx5" && port.number == 1) {
    finding.advice = fmt::format(
        "unless it is a representor, turn RoCE on: devlink dev param set pci/{0} name enable_roce "
        "value true cmode driverinit, and devlink dev reload pci/{0}",
        port.device.pci_address.value_or("ADDRESS"));
  }
  report.Add(std::move(finding));
}

void CheckLinkLayers(const PortTable& table, Report& report) {
  std::map<std::string_view, std::vector<std::string>> by_protocol;
  bool infiniband = false;
  bool ethernet = false;
  for (const Port& port : table.ports) {
    if (!IsActive(port) || !HasConnectionManager(port)) continue;
    (port.Has(Cap::kTechIb) ? infiniband : ethernet) = true;
    by_protocol[cli::TitleOf(port.protocol)].push_back(port.Name());
  }
  if (!infiniband || !ethernet) return;
  const Port& first = *InRegistrationOrder(table).front();
  Finding finding{.id = Id::kMixedLinkLayers,
                  .severity = Severity::kNote,
                  .cause = fmt::format("the active ports have different link layers; programs "
                                       "that take the first port get {}, which is {}",
                                       first.Name(), cli::TitleOf(first.protocol)),
                  .advice = "name the device and the port; `portcap env` writes the settings"};
  for (const auto& [title, names] : by_protocol) {
    finding.evidence.push_back(fmt::format("{}: {}", title, Join(names, ", ")));
  }
  report.Add(std::move(finding));
}

}  // namespace

void CheckPorts(const HostFacts& subject, const Roles& roles, Report& report) {
  const PortTable& table = subject.host.table;
  CheckCount(subject, report);
  for (const UnreadDevice& device : table.unread) {
    ReportUnreadable(device.name, device.reason, ErrorIf(table.ports.empty()), report);
  }
  std::string_view last_device;
  for (const Port& port : table.ports) {
    if (std::exchange(last_device, port.device.name) != port.device.name)
      CheckDevice(port, roles.Of(port), report);
    CheckState(subject, roles, port, report);
    if (!IsActive(port)) continue;
    CheckActiveLink(subject.host, port, report);
    if (port.Has(Cap::kIwCm)) CheckIwarp(subject.facts, port, report);
    if (OffersOnlyRawPackets(port)) ReportRaw(table, port, report);
  }
  if (std::ranges::any_of(table.ports, OffersSrd)) {
    report.Skip("EFA's security group", "it must allow all traffic to and from itself");
  }
  CheckLinkLayers(table, report);
}

}  // namespace portcap::doctor
