#include "portcap/tools/commands/compare/differences.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "portcap/addr/link_addresses.h"
#include "portcap/base/text.h"
#include "portcap/tools/common/port_view.h"

namespace portcap::compare {
namespace {

constexpr std::string_view kIndex = "index ";
constexpr const char* kPresent = "present";

// From what to its value, and from a port's name to those. The host's own are under "".
using Values = std::map<std::string, std::string>;
using Facts = std::map<std::string, Values>;

// Identity is what no two hosts share.
enum class Identity { kWith, kWithout };

template <typename T>
void Add(Values& values, const std::string& what, const std::optional<T>& value,
         std::string_view unit = "") {
  if (!value) return;
  if constexpr (NamedEnum<T>) {
    values[what] = NameOf(*value);
  } else {
    values[what] = fmt::format("{}{}", *value, unit);
  }
}

void Append(std::string& list, const std::string& item) {
  list += list.empty() ? item : ", " + item;
}

// A GID is known by its address, type and netdev. Its index is only where it is at present.
std::string GidName(const Port& port, const GidEntry& entry, Identity identity) {
  const IpAddress address = IpAddress::FromGid(entry.gid);
  if (!port.Has(Cap::kEthAh)) {
    return identity == Identity::kWith ? "GID " + entry.gid.ToString() : "GID";
  }
  const std::string_view kind = address.IsLinkLocal() ? "link-local" : TitleOf(address.family);
  const bool stacked = entry.netdev && entry.netdev != port.netdev;
  return fmt::format("GID {} ({}{})",
                     identity == Identity::kWith ? address.ToString() : std::string(kind),
                     cli::TitleOf(entry.type), stacked ? ", " + *entry.netdev : "");
}

void AddIdentity(Values& values, const Host& host, const Port& port) {
  Add(values, "LID", port.lid);
  Add(values, "subnet manager's LID", port.sm_lid);
  Add(values, "PCI address", port.device.pci_address);
  Add(values, "description", port.device.description);
  if (port.device.node_guid) values["node GUID"] = port.device.node_guid->ToString();
  if (!host.ip) return;
  for (const auto& [link, prefix, tentative] : AddressesOf(host, port)) {
    values["address " + prefix.ToString()] = "on " + link->name;
  }
  std::set<int> links;
  for (const std::string& netdev : port.netdevs) {
    if (const Link* link = FindLink(host.links, netdev)) links.insert(link->index);
  }
  for (const Route& route : host.ip->routes) {
    for (const NextHop& hop : route.hops) {
      if (!hop.gateway || !links.contains(hop.link)) continue;
      Append(values["route to " + route.to.ToString()], "via " + hop.gateway->ToString());
    }
  }
}

Values ValuesOf(const Host& host, const Port& port, Identity identity) {
  Values values{{"protocol", std::string(cli::TitleOf(port.protocol))}};
  Add(values, "state", port.state);
  Add(values, "rate", port.rate_gbps, " Gb/s");
  Add(values, "MTU", port.mtu);
  Add(values, "netdev", port.netdev);
  Add(values, "driver", port.device.driver);
  Add(values, "firmware", port.device.firmware);
  Add(values, "NUMA node", port.device.numa_node);
  if (port.device.can_open == false) values["access"] = "cannot be opened";
  if (port.device.timed_out) values["access"] = "timed out";
  if (const Link* link = FindLink(host.links, port.netdev.value_or(""))) {
    values["netdev's MTU"] = std::to_string(link->mtu);
  }
  if (const auto& depth = port.device.read_depth) {
    values["read depth"] = fmt::format("{} out, {} in", depth->outgoing, depth->incoming);
  }
  if (port.Has(Cap::kEthAh)) values["rdma_cm's version"] = cli::TitleOf(DefaultGidType(port));
  for (const GidEntry& entry : port.gids) {
    Append(values[GidName(port, entry, identity)], fmt::format("{}{}", kIndex, entry.index));
  }
  for (const PkeyEntry& entry : port.pkeys) {
    if (!port.Has(Cap::kTechIb)) break;
    Append(values["partition " + Pkey{entry.pkey.partition()}.ToString()],
           fmt::format("{} member at index {}", entry.pkey.full_member() ? "full" : "limited",
                       entry.index));
  }
  if (identity == Identity::kWith) AddIdentity(values, host, port);
  return values;
}

Facts FactsOf(const Host& host, Identity identity) {
  Facts facts{{"", {}}};
  Add(facts[""], "kernel", host.kernel);
  if (identity == Identity::kWith && host.ip) {
    facts[""]["number of routing rules"] = std::to_string(host.ip->rules.size());
  }
  for (const Port& port : host.table.ports) facts[port.Name()] = ValuesOf(host, port, identity);
  for (const UnreadDevice& device : host.table.unread)
    facts[""]["device " + device.name] = "unreadable";
  return facts;
}

template <typename Map>
std::vector<std::string> KeysOfBoth(const Map& first, const Map& second) {
  std::vector<std::string> keys;
  keys.reserve(first.size());
  for (const auto& entry : first) keys.push_back(entry.first);
  for (const auto& entry : second) {
    if (!first.contains(entry.first)) keys.push_back(entry.first);
  }
  std::ranges::sort(keys, NaturalLess);
  return keys;
}

std::optional<std::string> ValueAt(const Values& values, const std::string& what) {
  const auto found = values.find(what);
  return found == values.end() ? std::nullopt : std::optional(found->second);
}

std::vector<Difference> Subtract(const Facts& first, const Facts& second) {
  std::vector<Difference> differences;
  for (const std::string& port : KeysOfBoth(first, second)) {
    if (!first.contains(port) || !second.contains(port)) {
      Difference& difference = differences.emplace_back(Difference{port, "port"});
      (first.contains(port) ? difference.first : difference.second) = kPresent;
      continue;
    }
    const Values& a = first.at(port);
    const Values& b = second.at(port);
    if (a == b) continue;
    for (const std::string& what : KeysOfBoth(a, b)) {
      if (ValueAt(a, what) != ValueAt(b, what)) {
        differences.push_back({port, what, ValueAt(a, what), ValueAt(b, what)});
      }
    }
  }
  return differences;
}

std::string Summarize(const Host& host) {
  std::map<std::string, int> counts;
  for (const Port& port : host.table.ports) {
    std::string kind(cli::TitleOf(port.protocol));
    if (!IsActive(port)) {
      kind += " not active";
    } else if (port.rate_gbps) {
      kind += fmt::format(" {} Gb/s", *port.rate_gbps);
    }
    ++counts[kind];
  }
  std::string summary;
  for (const auto& [kind, count] : counts) Append(summary, fmt::format("{} x {}", count, kind));
  return summary.empty() ? "no ports" : summary;
}

}  // namespace

std::string Difference::AsChange() const {
  if (!second)
    return first == kPresent ? "the port is gone"
                             : fmt::format("{} is gone (it was {})", what, *first);
  if (!first)
    return second == kPresent ? "the port is new" : fmt::format("{} is new ({})", what, *second);
  if (first->starts_with(kIndex)) {
    return fmt::format("{} moved from {} to {}", what, *first, second->substr(kIndex.size()));
  }
  return fmt::format("{} changed from {} to {}", what, *first, *second);
}

std::vector<Difference> Changes(const Host& before, const Host& after) {
  return Subtract(FactsOf(before, Identity::kWith), FactsOf(after, Identity::kWith));
}

std::vector<Difference> Differences(const Host& first, const Host& second) {
  return Subtract(FactsOf(first, Identity::kWithout), FactsOf(second, Identity::kWithout));
}

std::vector<Group> GroupHosts(std::span<const NamedSnapshot> members) {
  // Each group is held against only so many, or time would grow with the square of their number.
  constexpr std::size_t kMaxModels = 4;
  std::map<Facts, std::vector<const NamedSnapshot*>> alike;
  for (const NamedSnapshot& member : members)
    alike[FactsOf(member.host, Identity::kWithout)].push_back(&member);
  std::vector<const decltype(alike)::value_type*> sets;
  sets.reserve(alike.size());
  for (const auto& set : alike) sets.push_back(&set);
  std::ranges::sort(sets, {}, [](const auto* set) {
    return std::pair(-std::ssize(set->second), set->second.front());
  });

  std::vector<Group> groups;
  for (const auto* set : sets) {
    const auto& [facts, hosts] = *set;
    Group group{.summary = Summarize(hosts.front()->host)};
    for (const NamedSnapshot* member : hosts) group.hosts.push_back(member->name);
    for (std::size_t i = 0; i < std::min(groups.size(), kMaxModels); ++i) {
      if (i > 0 && groups[i].hosts.size() == hosts.size()) break;
      std::vector<Difference> differences = Subtract(sets[i]->first, facts);
      if (group.like && differences.size() >= group.differences.size()) continue;
      group.like = i;
      group.differences = std::move(differences);
    }
    const std::size_t usual = group.like ? groups[*group.like].hosts.size() : 0;
    group.odd = hosts.size() < usual && (hosts.size() == 1 || hosts.size() * 10 <= usual);
    groups.push_back(std::move(group));
  }
  return groups;
}

}  // namespace portcap::compare
