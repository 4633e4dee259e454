#include "portcap/tools/commands/env/choice.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "portcap/base/text.h"
#include "portcap/capabilities/without_cm.h"
#include "portcap/tools/common/port_view.h"
#include "portcap/tools/common/reach.h"
#include "portcap/tools/common/words.h"

namespace portcap::env {
namespace {

using cli::TransportOf;

IpAddress AddressOf(const GidEntry& entry) { return IpAddress::FromGid(entry.gid); }

std::string WhyNotInPartition(const Path& path, const Port& port, const GidEntry& gid,
                              const PkeyEntry* pkey) {
  const bool other_manager =
      port.sm_lid > 0 && path.port.sm_lid > 0 && port.sm_lid != path.port.sm_lid;
  if (other_manager || gid.gid.subnet_prefix() != path.gid->gid.subnet_prefix()) {
    return "it is in another InfiniBand subnet";
  }
  if (!path.pkey || (pkey != nullptr && pkey->pkey.partition() == path.pkey->partition()))
    return "";
  return fmt::format("the destination is in partition {}", Pkey{path.pkey->partition()}.ToString());
}

std::string WhyNotRouted(const Host& host, const Path& path, const GidEntry& gid) {
  const IpAddress source = AddressOf(gid);
  const auto& destination = std::get<IpAddress>(path.destination);
  if (source.IsLinkLocal() && !destination.IsLinkLocal()) return "link-local, so it is not routed";
  if (source.family != destination.family) {
    return fmt::format("{}, and the destination is {}", TitleOf(source.family),
                       TitleOf(destination.family));
  }
  if (gid.netdev != path.netdev && (gid.gid == path.gid->gid || destination.IsLinkLocal())) {
    return fmt::format("the route leaves by {}", path.netdev.value_or("another netdev"));
  }
  const Link* link = FindLink(host.links, gid.netdev.value_or(""));
  const cli::Reach reach =
      link == nullptr ? cli::Reach::kNone : cli::ReachOf(host, *link, source, destination);
  if (reach == cli::Reach::kNone) {
    return fmt::format("no route to it leaves by {}", gid.netdev.value_or("that GID's netdev"));
  }
  const bool stopped = reach == cli::Reach::kRouted && gid.type == GidType::kRoceV1;
  return stopped ? "RoCE v1 cannot cross a router" : "";
}

// The best first: nearest the route's source, routable, RoCE v2, IPv4, and on the port's own
// netdev.
std::vector<const GidEntry*> RankGids(const Port& port, const std::optional<Path>& path) {
  std::vector<const GidEntry*> ranked;
  ranked.reserve(port.gids.size());
  for (const GidEntry& entry : port.gids) ranked.push_back(&entry);
  if (!port.Has(Cap::kEthAh)) return ranked;
  std::ranges::sort(ranked, {}, [&](const GidEntry* entry) {
    const IpAddress address = AddressOf(*entry);
    const int nearness = path ? CommonBits(address, AddressOf(*path->gid)) : 0;
    return std::tuple(-nearness, address.IsLinkLocal(), entry->type != GidType::kRoceV2,
                      address.family != Family::kInet, entry->netdev != port.netdev, entry->index);
  });
  return ranked;
}

const PkeyEntry* ChoosePkey(const Port& port, const std::optional<Path>& path) {
  if (!port.Has(Cap::kTechIb) || port.pkeys.empty()) return nullptr;
  if (path && path->pkey) return FindPkey(port, *path->pkey);
  return &*std::ranges::max_element(
      port.pkeys, {}, [](const PkeyEntry& entry) { return entry.pkey.full_member(); });
}

// The error's cause says why the port is left out.
Result<Choice> Consider(const Host& host, const Port& port, const std::optional<Path>& path,
                        Demand demand) {
  const auto no = [](std::string why) { return Error{.cause = std::move(why)}; };
  if (OffersOnlyRawPackets(port)) return no("it offers only raw packets");
  if (!OffersRdma(port)) return no("it is not InfiniBand, RoCE, iWARP or EFA");
  if (const std::string why = demand(port); !why.empty()) return no(why);
  if (!IsActive(port)) return no("it is not active");
  if (port.device.can_open == false) return no("its device cannot be opened");
  if (port.gids.empty() && port.unknown.contains("gids")) return no("its GIDs could not be read");
  if (port.gids.empty()) return no("it has no GID in this network namespace");

  const PkeyEntry* pkey = ChoosePkey(port, path);
  const std::vector<const GidEntry*> gids = RankGids(port, path);
  const auto why_not = [&](const GidEntry* gid) {
    return path ? WhyUnreachable(host, *path, port, gid, pkey) : "";
  };
  const auto gid = std::ranges::find(gids, "", why_not);
  if (gid == gids.end()) return no(why_not(gids.front()));
  const bool on_path = path && path->port.Name() == port.Name();
  const std::optional<std::string>& netdev = on_path                 ? path->netdev
                                             : port.Has(Cap::kEthAh) ? (*gid)->netdev
                                                                     : port.netdev;
  return Choice{&port, *gid, pkey, netdev};
}

bool IsLinkLocal(const Choice& choice) {
  return choice.port->Has(Cap::kEthAh) && AddressOf(*choice.gid).IsLinkLocal();
}

// The job's role is that of the path's port, or else the foremost of which a port will do.
// Nothing stands in for compute ports that are down.
void KeepOneRole(Choices& choices, const hardware::Roles& roles, const std::optional<Path>& path) {
  const auto role_of = [&](const Choice& choice) { return roles.Of(*choice.port); };
  hardware::Role wanted = role_of(std::ranges::min(choices.chosen, {}, role_of));
  if (roles.ActivePorts(hardware::Role::kCompute).empty()) wanted = hardware::Role::kCompute;
  for (const Choice& choice : choices.chosen) {
    if (path && choice.port->Name() == path->port.Name()) wanted = role_of(choice);
  }
  if (!path && wanted != hardware::Role::kCompute) {
    choices.warnings.push_back(
        fmt::format("no compute port will do, so these are {} ports", NameOf(wanted)));
  }
  Narrow(choices, [&](const Choice& choice) -> std::string {
    const hardware::Role role = role_of(choice);
    if (role == wanted && role != hardware::Role::kSwitchManagement) return "";
    if (role == hardware::Role::kCompute)
      return fmt::format("the destination is on the {} network", NameOf(wanted));
    return fmt::format("its role is {}: {}; --port takes it even so", NameOf(role),
                       roles.Why(*choice.port));
  });
}

// A job's ports must all be able to talk to one another.
void KeepOneTransport(Choices& choices) {
  if (!std::ranges::all_of(choices.chosen, IsLinkLocal)) {
    Narrow(choices, [](const Choice& choice) {
      return IsLinkLocal(choice) ? "it has only link-local GIDs, which are not routed" : "";
    });
  }
  std::map<std::string_view, double> rates;
  for (const Choice& choice : choices.chosen) {
    rates[TransportOf(*choice.port)] += choice.port->rate_gbps.value_or(1);
  }
  // A tie goes to the first by name: InfiniBand, then RoCE.
  const std::string_view fastest =
      std::ranges::max_element(rates, {}, [](const auto& entry) { return entry.second; })->first;
  Narrow(choices, [&](const Choice& choice) {
    const std::string_view own = TransportOf(*choice.port);
    return own == fastest
               ? ""
               : fmt::format("it is {}, and the job uses {}; --to or --port picks another", own,
                             fastest);
  });
}

void WarnOfGuesses(const Choice& choice, std::vector<std::string>& warnings) {
  const Port& port = *choice.port;
  if (IsLinkLocal(choice)) {
    warnings.push_back(port.Name() + " has only link-local GIDs; give its netdev an address");
  }
  const auto rival = std::ranges::find_if(port.gids, [&](const GidEntry& entry) {
    return port.Has(Cap::kEthAh) && entry.index != choice.gid->index &&
           entry.type == choice.gid->type && !AddressOf(entry).IsLinkLocal() &&
           AddressOf(entry).family == AddressOf(*choice.gid).family;
  });
  if (rival != port.gids.end()) {
    warnings.push_back(fmt::format("{} also has {}; --to settles which is right", port.Name(),
                                   SlotText(port, &*rival, nullptr)));
  }
  if (choice.pkey != nullptr && !choice.pkey->pkey.full_member()) {
    warnings.push_back(port.Name() + " is only a limited member, so it reaches only full members");
  }
}

Error NothingToChoose(const std::vector<Rejection>& left_out) {
  constexpr std::size_t kMaxReasons = 4;
  std::vector<std::string> reasons;
  reasons.reserve(left_out.size());
  for (const Rejection& each : left_out) reasons.push_back(each.port + ": " + each.reason);
  return {.code = ErrorCode::kNoRdmaPort,
          .cause = reasons.empty() ? "this host has no RDMA port"
                                   : "no port will do (" + cli::Some(reasons, kMaxReasons) + ")",
          .remedy = "run: portcap doctor"};
}

}  // namespace

void Narrow(Choices& choices, const std::function<std::string(const Choice&)>& why_not) {
  std::erase_if(choices.chosen, [&](const Choice& choice) {
    const std::string why = why_not(choice);
    if (!why.empty()) choices.left_out.push_back({choice.port->Name(), {}, why});
    return !why.empty();
  });
}

Result<Choices> Choose(const Host& host, const hardware::Roles& roles,
                       const std::vector<const Port*>& named, const std::optional<Path>& path,
                       Demand demand) {
  Choices choices;
  for (const Port& port : host.table.ports) {
    if (!named.empty() && std::ranges::count(named, &port) == 0) continue;
    if (const Result<Choice> choice = Consider(host, port, path, demand)) {
      choices.chosen.push_back(*choice);
    } else {
      choices.left_out.push_back({port.Name(), {}, choice.error().cause});
    }
  }
  if (named.empty() && !choices.chosen.empty()) KeepOneRole(choices, roles, path);
  if (choices.chosen.empty()) return NothingToChoose(choices.left_out);
  if (path) {
    choices.warnings = path->warnings;
  } else {
    KeepOneTransport(choices);
    for (const Choice& choice : choices.chosen) WarnOfGuesses(choice, choices.warnings);
  }
  std::ranges::sort(choices.chosen, {}, [&](const Choice& choice) {
    return std::tuple(path && path->port.Name() != choice.port->Name(),
                      -choice.port->rate_gbps.value_or(0), choice.port);
  });
  return choices;
}

std::string WhyUnreachable(const Host& host, const Path& path, const Port& port,
                           const GidEntry* gid, const PkeyEntry* pkey) {
  if (TransportOf(port) != TransportOf(path.port)) {
    return fmt::format("it is {}, and the destination is on {}", TransportOf(port),
                       TransportOf(path.port));
  }
  if (gid == nullptr) return "that GID slot is empty";
  if (port.Has(Cap::kTechIb)) return WhyNotInPartition(path, port, *gid, pkey);
  if (port.Has(Cap::kEthAh)) return WhyNotRouted(host, path, *gid);
  return port.Name() == path.port.Name() ? "" : "rdma_cm picks " + path.port.Name();
}

std::string SlotText(const Port& port, const GidEntry* gid, const PkeyEntry* pkey) {
  if (port.Has(Cap::kIwCm) || OffersSrd(port)) return std::string(TransportOf(port));
  if (port.Has(Cap::kTechIb)) {
    if (pkey == nullptr) return "InfiniBand";
    return fmt::format("pkey {} (index {})", pkey->pkey.ToString(), pkey->index);
  }
  if (gid == nullptr) return "an empty GID slot";
  return fmt::format("GID {} ({}, {}, {})", gid->index, AddressOf(*gid).ToString(),
                     cli::TitleOf(gid->type), gid->netdev.value_or("no netdev"));
}

}  // namespace portcap::env
