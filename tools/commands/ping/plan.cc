#include "portcap/tools/commands/ping/plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/text.h"
#include "portcap/tools/commands/ping/gids.h"
#include "portcap/tools/common/port_view.h"

namespace portcap::ping {
namespace {

constexpr int kMaxLid = 0xbfff;
constexpr int kSafeMtu = 1024;  // For a port that does not say.

// One end's port, with what was chosen for it.
struct Party {
  Role role;
  const Port& port;
  const Choices& choices;

  std::string Title() const { return fmt::format("the {}'s {}", NameOf(role), port.Name()); }
  std::string Inspect() const {
    return fmt::format("on the {}, run: portcap ports {} -v", NameOf(role),
                       ShellQuote(port.Name()));
  }
};

Result<void> CheckPort(const Party& party) {
  const Port& port = party.port;
  if (port.state && !IsActive(port)) {
    const bool unmanaged = port.Has(Cap::kIbSa) && port.state != PortState::kDown;
    return Error{
        ErrorCode::kPortDown,
        fmt::format("{} is not active: its state is {}", party.Title(), NameOf(*port.state)),
        unmanaged ? "start a subnet manager on its fabric, such as opensm"
                  : fmt::format("check its cable and switch port, or leave it out with --{}device",
                                party.role == Role::kServer ? "peer-" : "")};
  }
  if (port.device.can_open == false) {
    return Error{ErrorCode::kUnavailable,
                 fmt::format("{} cannot be opened: {}", party.Title(),
                             port.device.why_not_open.value_or("the reason is unknown")),
                 fmt::format("on the {}, run: portcap doctor", NameOf(party.role))};
  }
  if (port.Has(Cap::kTechIb) && !(port.lid > 0 && port.lid <= kMaxLid)) {
    return Error{ErrorCode::kPortDown, party.Title() + " has no 16-bit LID", party.Inspect()};
  }
  return {};
}

std::string ListGids(std::span<const GidEntry> gids) {
  constexpr std::size_t kMaxListed = 8;
  std::vector<std::string> texts;
  for (const GidEntry& entry : gids.first(std::min(gids.size(), kMaxListed))) {
    texts.push_back(TextOf(entry));
  }
  return Join(texts, ", ") + (gids.size() > kMaxListed ? " and more" : "");
}

// Never empty.
Result<std::vector<GidEntry>> AllowedGids(const Party& party) {
  std::vector<GidEntry> gids = party.port.gids;
  std::erase_if(gids, [](const GidEntry& entry) { return entry.index > kMaxGidIndex; });
  const bool iwarp = party.port.Has(Cap::kIwCm);
  if (gids.empty()) {
    return Error{ErrorCode::kNoGid,
                 fmt::format("{} has no {} in this network namespace", party.Title(),
                             iwarp ? "address" : "GID"),
                 party.port.Has(Cap::kTechIb)
                     ? party.Inspect()
                     : "give its netdev an address; in a container, add a macvlan or a VF"};
  }
  const std::optional<int> index = party.choices.gid_index;
  if (!index || iwarp) return gids;
  const auto chosen = std::ranges::find(gids, *index, &GidEntry::index);
  if (chosen != gids.end()) return std::vector{*chosen};
  return Error{ErrorCode::kNoGid, fmt::format("GID index {} of {} is empty", *index, party.Title()),
               "leave the index out, or choose among " + ListGids(gids)};
}

Result<GidPair> PlanGids(const Sides& sides, const Party& client, const Party& server) {
  const std::vector<GidEntry> own = PORTCAP_TRY(AllowedGids(client));
  const std::vector<GidEntry> peer = PORTCAP_TRY(AllowedGids(server));
  if (client.port.Has(Cap::kTechIb)) return GidPair{own.front(), peer.front()};
  if (const auto pair = ChooseGids(sides.host, own, peer, sides.addressed)) return *pair;

  const bool share_type =
      std::ranges::find_first_of(own, peer, {}, &GidEntry::type, &GidEntry::type) != own.end();
  const auto open = ChooseGids(sides.host, client.port.gids, server.port.gids, sides.addressed);
  return Error{ErrorCode::kNoGid,
               fmt::format("the {} differ: {} has {}, and {} has {}",
                           share_type ? "address families" : "RoCE versions", client.Title(),
                           ListGids(own), server.Title(), ListGids(peer)),
               open         ? fmt::format("use GID index {} on the client and {} on the server",
                                          open->own.index, open->peer.index)
               : share_type ? "give both netdevs addresses of one family"
                            : "enable one RoCE version on both cards"};
}

// Never empty.
Result<std::vector<PkeyEntry>> AllowedPkeys(const Party& party) {
  std::vector<PkeyEntry> pkeys = party.port.pkeys;
  if (pkeys.empty() && !party.port.Has(Cap::kTechIb)) pkeys.push_back({0, kDefaultPkey});
  const Choices& choices = party.choices;
  std::erase_if(pkeys, [&](const PkeyEntry& entry) {
    return entry.index != choices.pkey_index.value_or(entry.index) ||
           entry.pkey.partition() != choices.pkey.value_or(entry.pkey).partition();
  });
  if (!pkeys.empty()) return pkeys;
  return Error{ErrorCode::kNoPkey,
               choices.pkey_index
                   ? fmt::format("pkey index {} of {} is empty", *choices.pkey_index, party.Title())
               : choices.pkey ? fmt::format("{} is not in partition {}", party.Title(),
                                            Pkey{choices.pkey->partition()}.ToString())
                              : party.Title() + " is in no partition",
               "to see its pkeys, " + party.Inspect()};
}

using PkeyPair = std::pair<PkeyEntry, PkeyEntry>;

// The first two of one partition that can talk; failing that, the first two limited members.
std::optional<PkeyPair> MatchPkeys(std::span<const PkeyEntry> own,
                                   std::span<const PkeyEntry> peer) {
  std::optional<PkeyPair> limited;
  for (const PkeyEntry& a : own) {
    for (const PkeyEntry& b : peer) {
      if (a.pkey.partition() != b.pkey.partition()) continue;
      if (a.pkey.full_member() || b.pkey.full_member()) return PkeyPair(a, b);
      if (!limited) limited = {a, b};
    }
  }
  return limited;
}

bool CanTalk(const std::optional<PkeyPair>& pair) {
  return pair && (pair->first.pkey.full_member() || pair->second.pkey.full_member());
}

Result<PkeyPair> PlanPkeys(const Party& client, const Party& server) {
  const std::vector<PkeyEntry> own = PORTCAP_TRY(AllowedPkeys(client));
  const std::vector<PkeyEntry> peer = PORTCAP_TRY(AllowedPkeys(server));
  const std::optional<PkeyPair> pair = MatchPkeys(own, peer);
  if (CanTalk(pair)) return *pair;

  const auto held = [](const Party& party, const std::vector<PkeyEntry>& pkeys) {
    return fmt::format("{} ({}{})", party.Title(), pkeys.front().pkey.ToString(),
                       pkeys.size() > 1 ? " and more" : "");
  };
  const std::optional<PkeyPair> open = MatchPkeys(client.port.pkeys, server.port.pkeys);
  return Error{
      ErrorCode::kNoPkey,
      pair ? fmt::format("{} and {} are both limited members of partition {}, so they cannot talk",
                         client.Title(), server.Title(), pair->first.pkey.ToString())
           : fmt::format("{} and {} share no partition", held(client, own), held(server, peer)),
      CanTalk(open)
          ? fmt::format("use pkey {}: index {} on the client and {} on the server",
                        open->first.pkey.ToString(), open->first.index, open->second.index)
          : "in the subnet manager, put both in one partition, with one as a full member"};
}

int ActiveMtu(const Port& port) { return port.mtu && IsPathMtu(*port.mtu) ? *port.mtu : kSafeMtu; }

// All but the GID and the pkey.
Result<End> PlanEnd(const Party& own, const Party& peer) {
  const auto either = [&](auto field) {
    return own.choices.*field ? own.choices.*field : peer.choices.*field;
  };
  const int active = ActiveMtu(own.port);
  if (own.choices.mtu > active && !own.port.Has(Cap::kIwCm)) {
    return Error{ErrorCode::kUnsupported,
                 fmt::format("the active MTU of {} is {}, which is less than {}", own.Title(),
                             active, *own.choices.mtu),
                 own.port.Has(Cap::kTechIb) ? "choose a smaller --mtu"
                                            : "choose a smaller --mtu, or raise its netdev's"};
  }
  const int lid = own.port.Has(Cap::kTechIb) ? *own.port.lid : 0;
  return End{.port = own.port.Name(),
             .lid = static_cast<std::uint16_t>(lid),
             .tos = either(&Choices::tos).value_or(0),
             .service_level = either(&Choices::service_level).value_or(0),
             .mtu = std::min(active, either(&Choices::mtu).value_or(ActiveMtu(peer.port))),
             .size = either(&Choices::size).value_or(kUsualSize)};
}

bool NeedsGrh(const Party& party, const End& end) {
  return !party.port.Has(Cap::kTechIb) || party.port.Has(Cap::kGrhRequired) ||
         party.choices.gid_index || end.tos != 0;
}

std::vector<std::string> NotesOn(const Plan& plan, const Port& client, const Port& server) {
  std::vector<std::string> notes;
  if (client.mtu && server.mtu && client.mtu != server.mtu) {
    notes.push_back(
        fmt::format("the active MTUs are {} and {}, so programs must use {} at both ends",
                    *client.mtu, *server.mtu, std::min(*client.mtu, *server.mtu)));
  }
  const auto first_slot = [](const Port& port) {
    return std::span(port.pkeys).first(!port.pkeys.empty() && port.pkeys[0].index == 0 ? 1 : 0);
  };
  if (client.Has(Cap::kTechIb) && !CanTalk(MatchPkeys(first_slot(client), first_slot(server)))) {
    notes.emplace_back("pkey index 0 does not join these ports, so programs that assume it hang");
  }
  if (client.Has(Cap::kEthAh) && IsLinkLocal(plan.client.gid)) {
    notes.emplace_back("these GIDs are link-local, so they work only within one Ethernet segment");
  }
  return notes;
}

Result<Plan> MakePlan(const Sides& sides, const Party& client, const Party& server) {
  if (!AreOfOneKind(client.port, server.port)) {
    return Error{
        ErrorCode::kUnsupported,
        fmt::format("{} is {} and {} is {}: {}", client.Title(), cli::TitleOf(client.port.protocol),
                    server.Title(), cli::TitleOf(server.port.protocol),
                    client.port.link_layer != server.port.link_layer
                        ? "the link layers differ"
                        : "they share no reliable transport"),
        "choose two InfiniBand or two RoCE ports, with --device and --peer-device"};
  }
  PORTCAP_TRY(CheckPort(client));
  PORTCAP_TRY(CheckPort(server));
  const GidPair gids = PORTCAP_TRY(PlanGids(sides, client, server));
  Plan plan;
  plan.client = PORTCAP_TRY(PlanEnd(client, server));
  plan.server = PORTCAP_TRY(PlanEnd(server, client));
  plan.client.gid = gids.own;
  plan.server.gid = gids.peer;
  if (client.port.Has(Cap::kIwCm)) {
    plan.addressing = Addressing::kRdmaCm;
    plan.server.size = plan.client.size;
    return plan;
  }
  std::tie(plan.client.pkey, plan.server.pkey) = PORTCAP_TRY(PlanPkeys(client, server));
  const bool global = NeedsGrh(client, plan.client) || NeedsGrh(server, plan.server);
  plan.addressing = global ? Addressing::kGid : Addressing::kLid;
  plan.notes = NotesOn(plan, client.port, server.port);
  return plan;
}

}  // namespace

bool AreOfOneKind(const Port& a, const Port& b) {
  constexpr Cap kKind[] = {Cap::kIbCm, Cap::kIwCm, Cap::kTechIb, Cap::kOpaAh};
  return HasConnectionManager(a) &&
         std::ranges::all_of(kKind, [&](Cap cap) { return a.Has(cap) == b.Has(cap); });
}

Result<Plan, Failure> PlanPair(const Sides& sides, const Port& client, const Port& server) {
  return During(Step::kTable, MakePlan(sides, {Role::kClient, client, sides.client.choices},
                                       {Role::kServer, server, sides.server.choices}));
}

PortPair ChoosePair(const Sides& sides) {
  const auto merit = [&](const Port& client, const Port& server) {
    const auto gids = client.Has(Cap::kEthAh)
                          ? ChooseGids(sides.host, client.gids, server.gids, sides.addressed)
                          : std::nullopt;
    const bool routed =
        client.Has(Cap::kTechIb) ||
        (gids && !IsLinkLocal(gids->own) && !DoubtRoute(sides.host, gids->own, gids->peer));
    return std::tuple(AreOfOneKind(client, server), !client.Has(Cap::kIwCm),
                      static_cast<bool>(PlanPair(sides, client, server)), routed,
                      IsActive(client) && IsActive(server), client.Has(Cap::kTechIb),
                      gids.value_or(GidPair{}).merit, client.Name() == server.Name());
  };
  PortPair best{&sides.client.table.ports.front(), &sides.server.table.ports.front()};
  auto best_merit = merit(*best.client, *best.server);
  for (const Port& client : sides.client.table.ports) {
    for (const Port& server : sides.server.table.ports) {
      if (const auto candidate = merit(client, server); candidate > best_merit) {
        best = {&client, &server};
        best_merit = candidate;
      }
    }
  }
  return best;
}

}  // namespace portcap::ping
