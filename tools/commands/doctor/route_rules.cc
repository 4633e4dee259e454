// Where the host's routes send RDMA traffic.

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "portcap/addr/link_addresses.h"
#include "portcap/addr/routing.h"
#include "portcap/tools/commands/doctor/rules.h"
#include "portcap/tools/common/port_view.h"
#include "portcap/tools/common/words.h"

namespace portcap::doctor {
namespace {

// An address in the subnet that is not the host's own, to stand for any peer there.
std::optional<IpAddress> Neighbour(const Host& host, const Prefix& prefix) {
  IpAddress address = prefix.Subnet().address;
  std::uint8_t& last = address.bytes.at(static_cast<std::size_t>(address.bits() / 8 - 1));
  while (++last != 0 && prefix.Contains(address)) {
    if (FindOwners(host, address).empty()) return address;
  }
  return std::nullopt;
}

// Null if there is no route.
const Link* WayOut(const Host& host, const Flow& flow) {
  const Result<Egress> egress = FindEgresses(host, flow).front();
  return egress && !egress->assumed_neighbour ? egress->link : nullptr;
}

const Link* VrfOf(const Host& host, const Link& link) {
  const Link* master = link.master ? FindLink(host.links, *link.master) : nullptr;
  return master != nullptr && master->vrf_table ? master : nullptr;
}

// For each subnet of each routing domain, one address of each link that is up in it.
std::vector<std::vector<LinkAddress>> BySubnet(const Host& host) {
  std::vector<std::vector<LinkAddress>> groups;
  std::map<std::pair<std::string, const Link*>, std::size_t> places;
  for (const LinkAddress& held : AddressesOf(host)) {
    if (!held.link->up) continue;
    const auto [place, added] = places.try_emplace(
        {held.prefix.Subnet().ToString(), VrfOf(host, *held.link)}, groups.size());
    std::vector<LinkAddress>& group = added ? groups.emplace_back() : groups[place->second];
    const auto alike = [&](const LinkAddress& other) {
      return other.link == held.link || other.prefix == held.prefix;
    };
    if (std::ranges::none_of(group, alike)) group.push_back(held);
  }
  return groups;
}

// Hands out routing tables that nothing uses.
class FreeTables {
 public:
  explicit FreeTables(const IpConfig& ip) {
    for (const Route& route : ip.routes) used_.insert(route.table);
    for (const Rule& rule : ip.rules) used_.insert(rule.target);
  }

  std::uint32_t Take() {
    while (used_.contains(next_)) ++next_;
    return next_++;
  }

 private:
  std::set<std::uint32_t> used_;
  std::uint32_t next_ = 1000;
};

std::string RouteBySource(const LinkAddress& held, std::uint32_t table) {
  return fmt::format("{0} route add {1} dev {2} table {4} && {0} rule add from {3} table {4}",
                     held.prefix.address.family == Family::kInet ? "ip" : "ip -6",
                     held.prefix.Subnet().ToString(), ShellQuote(held.link->name),
                     held.prefix.address.ToString(), table);
}

// Whether a link of the group may answer ARP for another's address, or ask in its name.
bool AddArpFlux(const Facts& facts, const std::vector<LinkAddress>& group, Finding& finding) {
  bool flux = false;
  for (const LinkAddress& held : group) {
    const auto found = facts.arp->find(held.link->name);
    if (found == facts.arp->end()) continue;
    const ArpSettings& arp = found->second;
    if (arp.filter != 0 || ((arp.ignore == 1 || arp.ignore == 2) && arp.announce == 2)) continue;
    finding.evidence.push_back(fmt::format("{} has arp_ignore {} and arp_announce {}",
                                           held.link->name, arp.ignore, arp.announce));
    flux = true;
  }
  return flux;
}

void CheckSharedSubnet(const HostFacts& subject, const std::vector<LinkAddress>& group,
                       FreeTables& tables, Report& report) {
  const Host& host = subject.host;
  const Prefix subnet = group.front().prefix.Subnet();
  const auto elsewhere = [&](const LinkAddress& held) {
    return PortsUnder(host, *held.link) != PortsUnder(host, *group.front().link);
  };
  if (std::ranges::none_of(group, elsewhere)) return;
  const std::optional<IpAddress> peer = Neighbour(host, subnet);
  if (!peer) return;

  const Link* vrf = VrfOf(host, *group.front().link);
  const Link* usual = WayOut(host, {.destination = *peer, .bound_link = vrf});
  Finding finding{.id = Id::kSharedSubnet};
  std::vector<std::string> names;
  std::vector<std::string> cures;
  for (const LinkAddress& held : group) {
    names.push_back(held.link->name);
    const Link* way = WayOut(host, {*peer, held.prefix.address, vrf});
    if (way == nullptr || way == held.link) continue;
    finding.evidence.push_back(
        fmt::format("packets from {} leave by {}", held.ToString(), way->name));
    if (const auto under = PortsUnder(host, *held.link); !under.empty() && !finding.port) {
      finding.port = under.front()->Name();
    }
    cures.push_back(RouteBySource(held, tables.Take()));
  }
  if (subnet.address.family == Family::kInet && !subject.facts.arp) {
    SkipFor(subject.facts, "arp", "the ARP settings in " + subnet.ToString(), report);
  } else if (subnet.address.family == Family::kInet && AddArpFlux(subject.facts, group, finding)) {
    cures.emplace_back("sysctl -w net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2");
  }
  finding.severity = WarningIf(!cures.empty());
  finding.cause = fmt::format("{} share the subnet {}{}", Join(names, ", "), subnet.ToString(),
                              usual ? "; without a source, the kernel picks " + usual->name : "");
  finding.advice = cures.empty() ? "each is routed by its source; bind to one to choose the port"
                                 : "keep each address to its own link";
  finding.command = Join(cures, " && ");
  report.Add(std::move(finding));
}

// A route by way of the management network is no route for RoCE.
void CheckRailRoutes(const Host& host, Report& report) {
  constexpr std::size_t kExamples = 3;
  std::vector<std::pair<const Port*, LinkAddress>> rails;
  for (const Port& port : host.table.ports) {
    const std::vector<LinkAddress> addresses = AddressesOf(host, port);
    if (!IsActive(port) || !port.Has(Cap::kEthAh) || addresses.empty()) continue;
    if (addresses.front().link->up) rails.emplace_back(&port, addresses.front());
  }
  std::vector<std::string> evidence;
  for (const auto& [port, from] : rails) {
    for (const auto& [other, to] : rails) {
      const IpAddress& source = from.prefix.address;
      if (to.prefix.address.family != source.family || to.prefix.Contains(source)) continue;
      const std::optional<IpAddress> peer = Neighbour(host, to.prefix);
      if (!peer || WayOut(host, {*peer, source, from.link}) == from.link) continue;
      evidence.push_back(fmt::format("{} has no route to {}, the subnet of {}", port->Name(),
                                     to.prefix.Subnet().ToString(), other->Name()));
      break;
    }
    if (evidence.size() == kExamples) break;
  }
  if (evidence.empty()) return;
  report.Add({.id = Id::kSeparateRails,
              .severity = Severity::kNote,
              .cause = "the RoCE ports are in subnets with no route between them, so each reaches "
                       "only its like on another host",
              .evidence = evidence,
              .advice = "route between the subnets, or keep NCCL to one rail for each ring",
              .command = "export NCCL_CROSS_NIC=0"});
}

void CheckBond(const Host& host, const Link& bond, Report& report) {
  const std::vector<const Port*> members = PortsUnder(host, bond);
  if (members.empty() || SharedBond(host, *members.front()) != &bond) return;
  Finding finding{
      .id = Id::kBondSpansPorts,
      .severity = Severity::kNote,
      .cause = fmt::format("{} spans {}", bond.name, cli::Counted(members.size(), "port")),
      .advice =
          "take the device from the resolved rdma_cm id; a QP on another member "
          "fails with EINVAL"};
  for (const LinkAddress& held : AddressesOf(host, *members.front())) {
    const IpAddress& address = held.prefix.address;
    const auto path = Resolve(host, Neighbour(host, held.prefix).value_or(address), address);
    if (!path || finding.port) continue;
    finding.port = path->port.Name();
    finding.cause += fmt::format(", and {} resolves to {} now", address.ToString(), *finding.port);
  }
  for (const Port* member : members) {
    if (member->Name() != finding.port) finding.evidence.push_back(member->Name() + " is a member");
  }
  report.Add(std::move(finding));
}

void AddRejections(const std::vector<Rejection>& rejections, Finding& finding) {
  for (const auto& [port, gid_index, reason] : rejections) {
    finding.evidence.push_back(fmt::format(
        "not {}{}: {}", port, gid_index ? fmt::format(" GID {}", *gid_index) : "", reason));
  }
}

void ReportNoPath(const NoPath& failure, Report& report) {
  Finding finding{.id = Id::kNoPath,
                  .severity = Severity::kError,
                  .cause = failure.cause,
                  .advice = failure.remedy};
  if (failure.code == ErrorCode::kNoRdmaPort || failure.code == ErrorCode::kNoGid) {
    finding.evidence = {"rdma_cm reports this fault of the local host as ENODEV (-19)"};
  }
  AddRejections(failure.rejected, finding);
  report.Add(std::move(finding));
}

void ReportPath(const Path& path, Report& report) {
  const Port& port = path.port;
  const std::string destination = ToString(path.destination);
  if (path.obstacle) {
    return report.Add(
        {.id = Id::kNoPath,
         .severity = Severity::kError,
         .port = port.Name(),
         .cause = fmt::format("{} is out of reach: {}", destination, path.obstacle->cause),
         .advice = path.obstacle->remedy});
  }
  for (const std::string& warning : path.warnings) {
    report.Add({.id = Id::kPathDoubtful,
                .severity = Severity::kWarning,
                .port = port.Name(),
                .cause = warning,
                .advice = "see whether it connects, with `portcap ping`"});
  }
  Finding finding{
      .id = Id::kPath,
      .severity = Severity::kNote,
      .port = port.Name(),
      .cause = fmt::format("rdma_cm sends to {} by {} ({}), from {}", destination, port.Name(),
                           cli::TitleOf(port.protocol), ToString(path.source)),
      .advice =
          "programs that wire QPs by hand must be told the same; `portcap env "
          "--to` writes the settings"};
  if (path.gid) finding.evidence.push_back("GID " + GidText(*path.gid));
  if (const auto& entry = path.pkey_entry; entry && port.Has(Cap::kTechIb)) {
    finding.evidence.push_back(
        fmt::format("pkey index {} ({})", entry->index, entry->pkey.ToString()));
  }
  if (const std::optional<PrivateDataLimits> limits = PrivateDataLimitsOf(port)) {
    const bool by_gid = FamilyOf(path.destination) == Family::kIb;
    finding.evidence.push_back(fmt::format("a request carries at most {} bytes of private data",
                                           by_gid ? limits->connect_af_ib : limits->connect));
  }
  AddRejections(path.rejected, finding);
  report.Add(std::move(finding));
}

}  // namespace

void CheckRouting(const HostFacts& subject, const Question& question, Report& report) {
  const Host& host = subject.host;
  const auto& path = question.path;
  if (path && *path) {
    ReportPath(**path, report);
  } else if (path && !host.ip && path->error().code == ErrorCode::kNoRoute) {
    report.Add({.id = Id::kPathUnknown,
                .severity = Severity::kError,
                .cause = "the path cannot be checked: " + path->error().cause,
                .advice = path->error().remedy});
  } else if (path) {
    ReportNoPath(path->error(), report);
  }
  if (host.table.ports.empty()) return;
  if (!path) report.Skip("the path to a peer", "give its address");
  if (!host.ip)
    return report.Skip("IP addresses and routes", "they are unknown, as in any sysroot");

  FreeTables tables(*host.ip);
  for (const std::vector<LinkAddress>& group : BySubnet(host)) {
    CheckSharedSubnet(subject, group, tables, report);
  }
  CheckRailRoutes(host, report);
  for (const Link& link : host.links) CheckBond(host, link, report);
}

}  // namespace portcap::doctor
