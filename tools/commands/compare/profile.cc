#include "portcap/tools/commands/compare/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "portcap/base/text.h"
#include "portcap/tools/common/port_view.h"

namespace portcap::compare {
namespace {

constexpr std::string_view kIndex = "index ";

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

void AddIdentity(Values& values, const Port& port) {
  Add(values, "LID", port.lid);
  Add(values, "subnet manager's LID", port.sm_lid);
  Add(values, "PCI address", port.device.pci_address);
  Add(values, "description", port.device.description);
  if (port.device.node_guid) values["node GUID"] = port.device.node_guid->ToString();
}

// A bond stays up, and its port active, while any one member has a carrier.
void AddBonds(Values& values, const Host& host, const Port& port) {
  for (const Link& bond : host.links) {
    if (bond.kind != "bond" || !port.HasNetdev(bond.name)) continue;
    const auto working = std::ranges::count_if(host.links, [&](const Link& link) {
      return link.master == bond.index && link.up && link.carrier != false;
    });
    values["working members of " + bond.name] =
        fmt::format("{} of {}", working, std::ranges::count(host.links, bond.index, &Link::master));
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
  AddBonds(values, host, port);
  if (identity == Identity::kWith) AddIdentity(values, port);
  return values;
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

// Whether `what` is one of `wholes`, followed by more words.
bool IsPartOf(const std::set<std::string>& wholes, const std::string& what) {
  for (std::size_t end = what.find(' '); end != std::string::npos; end = what.find(' ', end + 1)) {
    if (wholes.contains(what.substr(0, end))) return true;
  }
  return false;
}

void SubtractValues(const std::string& port, const Values& first, const Values& second,
                    std::vector<Difference>& differences) {
  if (first == second) return;
  std::set<std::string> one_sided;
  for (const std::string& what : KeysOfBoth(first, second)) {
    Difference difference{port, what, ValueAt(first, what), ValueAt(second, what)};
    if (difference.first == difference.second || IsPartOf(one_sided, what)) continue;
    if (difference.first.value_or(kPresent) == difference.second.value_or(kPresent))
      one_sided.insert(what);
    differences.push_back(std::move(difference));
  }
}

}  // namespace

std::string Difference::AsChange() const {
  const std::string subject = what == "port" ? "the port" : what;
  if (!second) return subject + " is gone" + (first == kPresent ? "" : " (it was " + *first + ")");
  if (!first) return subject + " is new" + (second == kPresent ? "" : " (" + *second + ")");
  if (first->starts_with(kIndex) && second->starts_with(kIndex)) {
    return fmt::format("{} moved from {} to {}", what, *first, second->substr(kIndex.size()));
  }
  return fmt::format("{} changed from {} to {}", what, *first, *second);
}

void Append(std::string& list, const std::string& item) {
  list += list.empty() ? item : ", " + item;
}

Profile ProfileOf(const Host& host, Identity identity) {
  Profile profile{{"", {}}};
  Add(profile[""], "kernel", host.kernel);
  if (identity == Identity::kWith) Add(profile[""], "host name", host.name);
  for (const Port& port : host.table.ports) profile[port.Name()] = ValuesOf(host, port, identity);
  for (const UnreadDevice& device : host.table.unread) {
    profile[""]["device " + device.name] =
        identity == Identity::kWith ? "unreadable: " + device.reason : "unreadable";
  }
  return profile;
}

void AddFacts(Profile& profile, const HostFacts& subject,
              const std::function<bool(const Leaf&)>& wanted) {
  for (Leaf& leaf : LeavesOf(subject.facts)) {
    std::vector<std::string>& path = leaf.path;
    if (path.front() == "sample" || path.front() == "counters" || !wanted(leaf)) continue;
    std::string port;
    if (path.size() > 1 && profile.contains(path[1])) {
      port = path[1];
      path.erase(path.begin() + 1);
    }
    profile[port][Join(path, " ")] = std::move(leaf.value);
  }
  // Here alone, null is a value.
  if (!subject.facts.memory_lock) return;
  for (const char* limit : {"memory_lock soft", "memory_lock hard"})
    profile[""].try_emplace(limit, "unlimited");
}

std::vector<Difference> Subtract(const Profile& first, const Profile& second) {
  std::vector<Difference> differences;
  for (const std::string& port : KeysOfBoth(first, second)) {
    if (first.contains(port) && second.contains(port)) {
      SubtractValues(port, first.at(port), second.at(port), differences);
    } else {
      Difference& difference = differences.emplace_back(Difference{port, "port"});
      (first.contains(port) ? difference.first : difference.second) = kPresent;
    }
  }
  return differences;
}

}  // namespace portcap::compare
