#include "portcap/tools/commands/env/pickers.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/addr/address.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/drivers.h"
#include "portcap/capabilities/without_cm.h"

namespace portcap::env {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

bool Take(std::string_view& text, char mark) {
  const bool found = text.starts_with(mark);
  if (found) text.remove_prefix(1);
  return found;
}

// A port that is not a number matches none.
PortFilter::Entry ParseEntry(std::string_view text, bool prefix) {
  const std::vector<std::string_view> parts = Split(text, ':');
  PortFilter::Entry entry{std::string(text), std::string(parts.front()), std::nullopt, prefix};
  if (parts.size() > 1 && !parts[1].empty())
    entry.port = ParseDigits<int>(parts[1], 10).value_or(0);
  return entry;
}

std::vector<std::string> ExpandRange(std::string_view text) {
  constexpr int kMaxNames = 4096;
  const std::size_t open = text.find('[');
  const std::size_t dash = text.find('-', open);
  const std::size_t close = text.find(']', dash);
  if (close == kNowhere) return {std::string(text)};
  const auto first = ParseDigits<std::uint16_t>(text.substr(open + 1, dash - open - 1), 10);
  const auto last = ParseDigits<std::uint16_t>(text.substr(dash + 1, close - dash - 1), 10);
  if (!first || !last || *last < *first || *last - *first >= kMaxNames) return {std::string(text)};
  std::vector<std::string> names;
  for (int n = *first; n <= *last; ++n) {
    names.push_back(fmt::format("{}{}{}", text.substr(0, open), n, text.substr(close + 1)));
  }
  return names;
}

const PkeyEntry* PkeyAt(const Port& port, int index) {
  const auto found = std::ranges::find(port.pkeys, index, &PkeyEntry::index);
  return found == port.pkeys.end() ? nullptr : &*found;
}

// A router's forwarding LID is in the subnet prefix.
bool HasFlid(const GidEntry* entry) {
  return entry != nullptr && (entry->gid.bytes[4] != 0 || entry->gid.bytes[5] != 0);
}

// What both libraries ask of a port. Empty if it passes.
std::string WhyUnusable(const Port& port) {
  if (port.device.can_open == false) return "its device cannot be opened";
  return port.state == PortState::kActive ? "" : "it is not active";
}

Pick Using(const Port& port, int gid_index, bool forced, const PkeyEntry* pkey) {
  return {&port, "", gid_index, GidAt(port, gid_index), forced, pkey};
}

int NcclRoceGid(const Port& port, const Variables& variables) {
  const Family family =
      ValueOf(variables, "NCCL_IB_ADDR_FAMILY") == "AF_INET6" ? Family::kInet6 : Family::kInet;
  const GidType version =
      IndexIn(variables, "NCCL_IB_ROCE_VERSION_NUM") == 1 ? GidType::kRoceV1 : GidType::kRoceV2;
  std::optional<Prefix> range = Prefix::Parse(ValueOf(variables, "NCCL_IB_ADDR_RANGE"));
  if (range && range->address.family != family) range.reset();
  const auto valid = [](const IpAddress& address) {
    return !address.IsAny() && !address.IsLinkLocal();
  };

  const GidEntry* first = GidAt(port, 0);
  GidEntry current = first != nullptr ? *first : GidEntry{};
  for (const GidEntry& candidate : port.gids) {
    const IpAddress offered = IpAddress::FromGid(candidate.gid);
    const IpAddress held = IpAddress::FromGid(current.gid);
    if (offered.family != family || (range && !range->Contains(offered))) continue;
    const bool better_version =
        valid(offered) && candidate.type == version && (!valid(held) || current.type != version);
    if (held.family != family || better_version) current = candidate;
  }
  return current.index;
}

Pick NcclPick(const Port& port, const Variables& variables, Version version) {
  const PkeyEntry* pkey = PkeyAt(port, IndexIn(variables, "NCCL_IB_PKEY").value_or(0));
  if (port.Has(Cap::kTechIb)) {
    const int flid = IndexIn(variables, "NCCL_IB_ROUTABLE_FLID_GID_INDEX").value_or(1);
    return Using(port, HasFlid(GidAt(port, flid)) ? flid : 0, false, pkey);
  }
  const std::optional<int> forced = IndexIn(variables, "NCCL_IB_GID_INDEX");
  const int unaided = version >= kNcclWithGidChoice ? NcclRoceGid(port, variables) : 0;
  return Using(port, forced.value_or(unaided), forced.has_value(), pkey);
}

bool PassesSubnets(const IpAddress& address, std::string_view subnets) {
  if (subnets.empty() || subnets == "all") return true;
  const bool excludes = Take(subnets, '^');
  return excludes != std::ranges::any_of(Split(subnets, ','), [&](std::string_view text) {
           const std::optional<Prefix> subnet = Prefix::Parse(text);
           return subnet && subnet->Contains(address);
         });
}

// Null if none passes the filter.
const GidEntry* UcxRoceGid(const Port& port, std::string_view subnets, Version version) {
  const auto rank = [&](const GidEntry& entry) {
    const IpAddress address = IpAddress::FromGid(entry.gid);
    return std::tuple(entry.type != GidType::kRoceV2, address.family != Family::kInet,
                      address.IsLinkLocal() && version >= kUcxWithPatterns, entry.index);
  };
  const GidEntry* best = nullptr;
  for (const GidEntry& entry : port.gids) {
    if (!PassesSubnets(IpAddress::FromGid(entry.gid), subnets)) continue;
    if (best == nullptr || rank(entry) < rank(*best)) best = &entry;
  }
  return best;
}

int UcxInfiniBandGid(const Port& port, const Variables& variables) {
  constexpr std::uint64_t kOpenIbOui = 0x001405;
  const std::string_view routing = ValueOf(variables, "UCX_IB_FLID_ROUTE");
  const bool routes = !routing.starts_with('n') && !routing.starts_with('N') && routing != "0";
  const GidEntry* second = GidAt(port, 1);
  return routes && HasFlid(second) && second->gid.interface_id() >> 40 == kOpenIbOui ? 1 : 0;
}

const PkeyEntry* UcxPkey(const Port& port, const Variables& variables) {
  if (const std::optional<Pkey> named = Pkey::Parse(ValueOf(variables, "UCX_IB_PKEY"))) {
    return FindPkey(port, *named);
  }
  if (const PkeyEntry* full = FirstFullMember(port)) return full;
  return port.pkeys.empty() ? nullptr : &port.pkeys.front();
}

Pick UcxPick(const Port& port, const Variables& variables, Version version) {
  if (port.Has(Cap::kIwCm)) return {&port, "UCX does not support iWARP"};
  if (port.Has(Cap::kIbMgmt) && !port.Has(Cap::kIbCm)) return {&port, "it is for management only"};
  const std::optional<int> forced = IndexIn(variables, "UCX_IB_GID_INDEX");
  const GidEntry* probed = GidAt(port, forced.value_or(0));
  if (probed == nullptr || probed->gid.interface_id() == 0) {
    return {&port, fmt::format("its GID {} is empty", forced.value_or(0))};
  }
  if (Pkey::Parse(ValueOf(variables, "UCX_IB_PKEY")).value_or(Pkey{}).full_member()) {
    return {&port, "UCX_IB_PKEY is above 0x7fff; UCX takes it without the membership bit"};
  }
  const PkeyEntry* pkey = UcxPkey(port, variables);
  if (!port.Has(Cap::kEthAh)) {
    return Using(port, forced.value_or(UcxInfiniBandGid(port, variables)), forced.has_value(),
                 pkey);
  }
  const std::string_view subnets =
      version >= kUcxWithSubnets ? ValueOf(variables, "UCX_IB_ROCE_SUBNETS") : "";
  if (forced && !subnets.empty() && subnets != "all") {
    return {&port, "UCX_IB_GID_INDEX and UCX_IB_ROCE_SUBNETS cannot both be set"};
  }
  const GidEntry* gid = forced ? probed : UcxRoceGid(port, subnets, version);
  if (gid == nullptr) return {&port, "none of its GIDs passes UCX_IB_ROCE_SUBNETS"};
  return Using(port, gid->index, forced.has_value(), pkey);
}

}  // namespace

bool PortFilter::Entry::Matches(const Port& candidate) const {
  const std::string& name = candidate.device.name;
  return (prefix ? name.starts_with(device) : name == device) &&
         (!port || port == candidate.number);
}

bool PortFilter::Admits(const Port& port) const {
  const auto matches = [&](const Entry& entry) { return entry.Matches(port); };
  return entries.empty() || std::ranges::any_of(entries, matches) != excludes;
}

PortFilter ParseNcclHca(std::string_view text) {
  PortFilter filter{.excludes = Take(text, '^')};
  const bool exact = Take(text, '=');
  for (const std::string_view entry : Split(text, ',')) {
    if (entry.empty() || entry.starts_with(':')) continue;
    filter.entries.push_back(ParseEntry(entry, !exact));
  }
  return filter;
}

PortFilter ParseUcxNetDevices(std::string_view text) {
  if (text == "all") return {};
  PortFilter filter{.excludes = Take(text, '^')};
  for (const std::string_view entry : Split(text, ',')) {
    if (entry.empty()) continue;
    for (const std::string& name : ExpandRange(entry)) {
      filter.entries.push_back(ParseEntry(name, false));
    }
  }
  return filter;
}

std::vector<Pick> NcclPicks(const PortTable& table, const Variables& variables, Version version) {
  constexpr int kMaxPorts = 32;
  const PortFilter filter = ParseNcclHca(ValueOf(variables, "NCCL_IB_HCA"));
  const bool disabled = IndexIn(variables, "NCCL_IB_DISABLE") > 0;
  std::vector<Pick> picks;
  int taken = 0;
  for (const Port& port : table.ports) {
    std::string why = WhyUnusable(port);
    if (!HasConnectionManager(port) && !OffersOnlyRawPackets(port))
      why = "it is neither InfiniBand nor Ethernet";
    if (!filter.Admits(port)) why = "NCCL_IB_HCA leaves it out";
    if (disabled) why = "NCCL_IB_DISABLE is set";
    if (why.empty() && ++taken > kMaxPorts) why = "NCCL takes at most 32 ports";
    picks.push_back(why.empty() ? NcclPick(port, variables, version) : Pick{&port, why});
  }
  return picks;
}

std::vector<Pick> UcxPicks(const PortTable& table, const Variables& variables, Version version) {
  const PortFilter filter = ParseUcxNetDevices(ValueOf(variables, "UCX_NET_DEVICES"));
  std::vector<Pick> picks;
  for (const Port& port : table.ports) {
    const std::string why =
        filter.Admits(port) ? WhyUnusable(port) : "UCX_NET_DEVICES leaves it out";
    picks.push_back(why.empty() ? UcxPick(port, variables, version) : Pick{&port, why});
  }
  return picks;
}

bool UcxDropsDatagrams(Version version, const Port& port, const GidEntry& gid) {
  return version < kUcxWithSoundGidCheck && gid.type == GidType::kRoceV2 &&
         IpAddress::FromGid(gid.gid).family == Family::kInet && port.device.driver &&
         TraitsOf(port.device).name != "mlx5";
}

std::string_view ValueOf(const Variables& variables, const std::string& name) {
  const auto found = variables.find(name);
  return found == variables.end() ? std::string_view() : found->second;
}

std::optional<int> IndexIn(const Variables& variables, const std::string& name) {
  const std::optional<int> index = ParseNumber<int>(Trim(ValueOf(variables, name)));
  return index >= 0 ? index : std::nullopt;
}

const PkeyEntry* FirstFullMember(const Port& port) {
  const auto found = std::ranges::find_if(
      port.pkeys, [](const PkeyEntry& entry) { return entry.pkey.full_member(); });
  return found == port.pkeys.end() ? nullptr : &*found;
}

const GidEntry* GidAt(const Port& port, int index) {
  const auto found = std::ranges::find(port.gids, index, &GidEntry::index);
  return found == port.gids.end() ? nullptr : &*found;
}

}  // namespace portcap::env
