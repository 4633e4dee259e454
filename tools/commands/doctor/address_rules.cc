// Whether each active port has what it takes to be addressed: pkeys, GIDs and IP addresses.

#include <fmt/core.h>

#include <algorithm>

#include "portcap/addr/link_addresses.h"
#include "portcap/base/text.h"
#include "portcap/tools/commands/doctor/rules.h"
#include "portcap/tools/commands/env/pickers.h"

namespace portcap::doctor {
namespace {

constexpr char kJoinPartition[] = "add the port to the partition in the subnet manager's settings";
constexpr char kBecomeFull[] =
    "unless its peers are full members, make it one in the subnet manager's settings";

std::vector<std::string> PkeyTable(const Port& port) {
  std::vector<std::string> lines;
  lines.reserve(port.pkeys.size());
  for (const auto& [index, pkey] : port.pkeys) {
    lines.push_back(fmt::format("pkey index {} is {}, a {} member", index, pkey.ToString(),
                                pkey.full_member() ? "full" : "limited"));
  }
  return lines;
}

// Programs that wire QPs by hand take index 0 unless told otherwise.
void CheckFirstPkey(const Facts& facts, const Port& port, Report& report) {
  Finding finding{.port = port.Name(), .evidence = PkeyTable(port)};
  const PkeyEntry* full = env::FirstFullMember(port);
  if (port.pkeys.empty()) {
    finding.id = Id::kPkeyMissing;
    finding.severity = Severity::kError;
    finding.cause = port.Name() + " is in no partition";
    finding.advice = kJoinPartition;
  } else if (full == nullptr) {
    finding.id = Id::kPkeyLimited;
    finding.severity = Severity::kWarning;
    finding.cause = port.Name() + " is a full member of no partition, so it reaches only full ones";
    finding.advice = kBecomeFull;
  } else if (full->index != 0) {
    const bool told = facts.variables && facts.variables->values.contains("NCCL_IB_PKEY");
    finding.id = Id::kFirstPkeyUnusable;
    finding.severity = WarningIf(!told);
    finding.cause = fmt::format(
        "pkey index 0 of {} is {}, so programs that assume index 0 hang", port.Name(),
        port.pkeys.front().index == 0 ? "a limited member, and two of those cannot talk" : "empty");
    finding.advice = fmt::format("use index {}, which is {}", full->index,
                                 Pkey{full->pkey.partition()}.ToString());
    finding.command = fmt::format("export NCCL_IB_PKEY={} UCX_IB_PKEY={}", full->index,
                                  Pkey{full->pkey.partition()}.ToString());
  } else {
    return;
  }
  report.Add(std::move(finding));
}

// An IPoIB interface always claims full membership. Only the port's table tells.
void CheckInterfacePkey(const Host& host, const Port& port, const Link& link, Report& report) {
  const std::optional<Pkey> claimed = IpoibPkey(link);
  if (!claimed || link.kind == "bond") return;
  const PkeyEntry* entry = FindPkey(port, *claimed);
  if (entry != nullptr && entry->pkey.full_member()) return;
  const std::string partition = Pkey{claimed->partition()}.ToString();
  const bool used = std::ranges::count(AddressesOf(host, port), &link, &LinkAddress::link) > 0;
  if (entry == nullptr) {
    report.Add({.id = Id::kPkeyMissing,
                .severity = ErrorIf(used),
                .port = port.Name(),
                .cause = fmt::format("{} is in partition {}, and its port {} is not", link.name,
                                     partition, port.Name()),
                .evidence = PkeyTable(port),
                .advice = kJoinPartition});
  } else {
    report.Add({.id = Id::kPkeyLimited,
                .severity = WarningIf(used),
                .port = port.Name(),
                .cause = fmt::format("{} shows pkey {}, but {} is a limited member of partition "
                                     "{}, so it reaches only full members",
                                     link.name, claimed->ToString(), port.Name(), partition),
                .advice = kBecomeFull});
  }
}

bool HasOwnGid(const Host& host, const Port& port) {
  return std::ranges::any_of(port.gids,
                             [&](const GidEntry& entry) { return IsOurs(host, port, entry); });
}

bool LacksGids(const Host& host, const Port& port) {
  return port.Has(Cap::kEthAh) && !port.unknown.contains("gids") && !HasOwnGid(host, port);
}

void ReportNoGid(const HostFacts& subject, const Port& port, Report& report) {
  const Host& host = subject.host;
  // A container that was not given the device is not meant to have its GIDs.
  const DeviceFacts* device = subject.facts.Of(port.device);
  if (device != nullptr && device->node.access == Access::kMissing) return;
  const auto works = [&](const Port& other) { return IsActive(other) && !LacksGids(host, other); };
  Finding finding{.id = Id::kNoGid,
                  .severity = ErrorIf(std::ranges::none_of(host.table.ports, works)),
                  .port = port.Name(),
                  .cause = port.Name() + " is active, but has no GID in this network namespace",
                  .advice =
                      "give the namespace a macvlan, an ipvlan or a VF of this port, or use "
                      "the host's network"};
  for (const GidEntry& entry : port.gids) {
    finding.evidence.push_back(GidText(entry) + " is another namespace's");
  }
  report.Add(std::move(finding));
}

void CheckGidTable(const Host& host, const Port& port, Report& report) {
  const GidEntry* best = RoutableGid(host, port);
  if (best == nullptr) return;
  const GidEntry* first = env::GidAt(port, 0);
  if (first == nullptr || !IsOurs(host, port, *first) ||
      IpAddress::FromGid(first->gid).IsLinkLocal()) {
    report.Add(
        {.id = Id::kFirstGidUnroutable,
         .severity = Severity::kNote,
         .port = port.Name(),
         .cause = fmt::format("GID index 0 of {}, which many programs assume, is {}", port.Name(),
                              first == nullptr || !IsOurs(host, port, *first)
                                  ? "empty in this namespace"
                                  : "link-local and crosses no router"),
         .advice = "use " + GidText(*best)});
  }
  for (const GidEntry& entry : port.gids) {
    if (entry.type != best->type || IpAddress::FromGid(entry.gid).IsLinkLocal()) continue;
    const auto twin = std::ranges::find_if(port.gids, [&](const GidEntry& other) {
      return other.index > entry.index && other.gid == entry.gid && other.type == entry.type &&
             other.netdev != entry.netdev && IsOurs(host, port, other);
    });
    if (twin == port.gids.end() || !IsOurs(host, port, entry)) continue;
    const std::string address = IpAddress::FromGid(entry.gid).ToString();
    report.Add({.id = Id::kGidAmbiguous,
                .severity = Severity::kWarning,
                .port = port.Name(),
                .cause = fmt::format("{} has {} on two netdevs; programs that choose a GID by "
                                     "address may take the wrong one",
                                     port.Name(), address),
                .evidence = {GidText(entry), GidText(*twin)},
                .advice = "use the index that `portcap route DEST` gives"});
  }
}

void CheckHolding(const Host& host, const Port& port, const LinkAddress& held, Report& report) {
  const Link& link = *held.link;
  if (!link.up || link.carrier == false) {
    report.Add(
        {.id = Id::kNetdevDown,
         .severity = Severity::kWarning,
         .port = port.Name(),
         .cause =
             fmt::format("{} is active, but {} {}, so nothing reaches {}", port.Name(), link.name,
                         link.up ? "has no carrier" : "is down", held.prefix.address.ToString()),
         .advice = !link.up ? "set it up"
                   : port.Has(Cap::kIpoib)
                       ? "check that the subnet manager offers IPoIB in its partition"
                       : "check the links beneath it",
         .command = link.up ? "" : fmt::format("ip link set dev {} up", ShellQuote(link.name))});
    return;
  }
  const auto may_have_it = [&](const Port* under) {
    return under->Has(Cap::kEthAh) &&
           (under->unknown.contains("gids") ||
            std::ranges::count(under->gids, held.prefix.address.ToGid(), &GidEntry::gid) > 0);
  };
  if (!port.Has(Cap::kEthAh) || held.tentative) return;
  if (std::ranges::any_of(PortsUnder(host, link), may_have_it)) return;
  report.Add({.id = Id::kGidMissing,
              .severity = Severity::kWarning,
              .port = port.Name(),
              .cause = fmt::format("{} has no GID for {}, so rdma_cm gives ENODEV for that address",
                                   port.Name(), held.ToString()),
              .advice = "the GID table may be full: remove addresses, then add this one again"});
}

// The kernel makes GID 0 of the MAC, and may miss a change of it while the device registers.
void CheckDefaultGid(const Host& host, const Port& port, Report& report) {
  const GidEntry* first = port.Has(Cap::kEthAh) ? env::GidAt(port, 0) : nullptr;
  const Link* link = first != nullptr && first->netdev == port.netdev
                         ? FindLink(host.links, port.netdev.value_or(""))
                         : nullptr;
  // A bond gives its members another MAC.
  if (link == nullptr || link->master || link->kind == "bond" || link->address.bytes.size() != 6)
    return;
  const auto& gid = first->gid.bytes;
  if (!IpAddress::FromGid(first->gid).IsLinkLocal() || gid[11] != 0xff || gid[12] != 0xfe) return;
  const HardwareAddress source{
      {static_cast<std::uint8_t>(gid[8] ^ 2), gid[9], gid[10], gid[13], gid[14], gid[15]}};
  if (source == link->address) return;
  report.Add(
      {.id = Id::kStaleGid,
       .severity = Severity::kWarning,
       .port = port.Name(),
       .cause = fmt::format("GID 0 of {} is stale: it comes from the MAC {}, but {} has {}",
                            port.Name(), source.ToString(), link->name, link->address.ToString()),
       .advice = "unbind the driver from the device and bind it again, which ends all use of it"});
}

// NCCL, UCX and MPI wire InfiniBand QPs by hand, and need no address. RoCE always needs one.
bool NeedsAddress(const Host& host, const Roles& roles, const Question& question,
                  const Port& port) {
  const auto addressed = [&](const Port& other) {
    return !AddressesOf(host, other).empty() || RoutableGid(host, other) != nullptr;
  };
  const bool none = std::ranges::none_of(host.table.ports, addressed);
  if (port.Has(Cap::kTechIb)) return none && question.path && !*question.path;
  const auto is_addressed = [&](const Port* other) {
    return other->Has(Cap::kTechIb) || addressed(*other);
  };
  if (roles.Of(port) != Role::kCompute) return none;
  if (none || std::ranges::none_of(roles.ActivePorts(Role::kCompute), is_addressed)) return true;
  const std::vector<const Port*> peers = roles.Peers(port);
  return 2 * static_cast<std::size_t>(std::ranges::count_if(peers, is_addressed)) > peers.size();
}

void ReportNoAddress(const Facts& facts, const Port& port, Severity severity, Report& report) {
  Finding finding{
      .id = Id::kNoAddress,
      .severity = severity,
      .port = port.Name(),
      .cause = fmt::format("{} is active, but {}, so rdma_cm cannot reach it by IP", port.Name(),
                           port.netdev ? *port.netdev + " has no address"
                                       : "it has no netdev in this network namespace")};
  if (port.Has(Cap::kTechIb)) finding.evidence = {"NCCL and UCX need none on InfiniBand"};
  if (port.netdev) {
    finding.advice = "give it one: ip address add ADDRESS/PREFIX dev " + ShellQuote(*port.netdev);
  } else if (port.Has(Cap::kIpoib) && facts.InContainer()) {
    finding.advice = "if its programs use rdma_cm, give the container an IPoIB interface";
  } else if (port.Has(Cap::kIpoib)) {
    finding.advice = "load IPoIB, and then give its interface an address";
    finding.command = "modprobe ib_ipoib";
  } else {
    finding.advice = "move its netdev into this namespace, or use the host's network";
  }
  report.Add(std::move(finding));
}

void CheckKernel(const HostFacts& subject, const Port& port, Report& report) {
  const auto& network = subject.facts.network_namespace;
  const std::string release = subject.host.kernel.value_or("");
  const std::optional<cli::Version> version = cli::Version::Parse(release);
  const GidEntry* gid = RoutableGid(subject.host, port);
  if (!network || network->initial || gid == nullptr || !version || *version >= cli::Version{4, 20})
    return;
  report.Add({.id = Id::kOldKernelNamespace,
              .severity = Severity::kWarning,
              .port = port.Name(),
              .cause = fmt::format("Linux {} predates rdma_cm over RoCE in network namespaces; "
                                   "without a backport it gives ADDR_ERROR -19, though ping works",
                                   release),
              .evidence = {fmt::format("the GID is visible here, at {}", GidText(*gid))},
              .advice = "use a newer kernel, or the host's network"});
}

}  // namespace

void CheckPartitions(const HostFacts& subject, Report& report) {
  const Host& host = subject.host;
  for (const Port& port : host.table.ports) {
    if (!IsActive(port) || !port.Has(Cap::kIbSa) || port.unknown.contains("pkeys")) continue;
    CheckFirstPkey(subject.facts, port, report);
    for (const std::string& name : port.netdevs) {
      if (const Link* link = FindLink(host.links, name))
        CheckInterfacePkey(host, port, *link, report);
    }
  }
}

void CheckAddresses(const HostFacts& subject, const Roles& roles, const Question& question,
                    Report& report) {
  const Host& host = subject.host;
  for (const Port& port : host.table.ports) {
    if (!IsActive(port) || !HasConnectionManager(port) || roles.Of(port) == Role::kSwitchManagement)
      continue;
    if (LacksGids(host, port) && port.netdevs.empty()) {
      ReportNoGid(subject, port, report);
      continue;
    }
    CheckGidTable(host, port, report);
    CheckDefaultGid(host, port, report);
    CheckKernel(subject, port, report);
    const std::vector<LinkAddress> addresses = AddressesOf(host, port);
    for (const LinkAddress& held : addresses) CheckHolding(host, port, held, report);
    // A sysroot has no addresses, but a RoCE port's GIDs tell.
    const bool by_gids = port.Has(Cap::kEthAh) && port.netdev && !port.unknown.contains("gids");
    if (host.ip ? addresses.empty() : by_gids && RoutableGid(host, port) == nullptr) {
      ReportNoAddress(subject.facts, port, WarningIf(NeedsAddress(host, roles, question, port)),
                      report);
    }
  }
}

}  // namespace portcap::doctor
