#include "portcap/tools/commands/compare/changes.h"

#include <algorithm>
#include <set>

#include "portcap/base/text.h"
#include "portcap/capabilities/describe.h"
#include "portcap/tools/commands/compare/ip_profile.h"

namespace portcap::compare {
namespace {

// From a port's JSON key to the first words of the change that tells of it, or that explains it.
constexpr std::pair<std::string_view, std::string_view> kToldAs[] = {
    {"protocol", "protocol"},
    {"caps", "protocol"},
    {"link_layer", "protocol"},
    {"arp_type", "protocol"},
    {"private_data", "protocol"},
    {"state", "state"},
    {"physical_state", "state"},
    {"rate_gbps", "rate"},
    {"mtu", "MTU"},
    {"lid", "LID"},
    {"sm_lid", "subnet manager"},
    {"netdev", "netdev"},
    {"gids", "GID"},
    {"pkeys", "partition"},
    {"default_gid_type", "rdma_cm"},
    {"configured_gid_type", "rdma_cm"},
    {"read_depth", "read depth"},
    {"node_guid", "node GUID"},
    {"description", "description"},
    {"firmware", "firmware"},
    {"driver", "driver"},
    {"pci_address", "PCI"},
    {"numa_node", "NUMA"},
    {"can_open", "access"},
    {"timed_out", "access"},
};

// The changes that have words of their own.
Profile WordedProfileOf(const HostFacts& subject, bool with_ip) {
  Profile profile = ProfileOf(subject.host, Identity::kWith);
  if (subject.host.ip) profile[""]["IP configuration"] = kPresent;
  if (with_ip) AddIpConfig(profile, subject.host);
  AddFacts(profile, subject, [](const Leaf& leaf) {
    const std::string what = Join(leaf.path, " ");
    return what != "job pid" && what != "unknown sample";
  });
  return profile;
}

// Every field of the ports and links, by its JSON key.
Profile FieldsOf(const Host& host) {
  Profile profile{{"", {}}};
  for (const Port& port : host.table.ports) {
    Values& values = profile[port.Name()];
    for (const auto& [path, value] : LeavesOf(PortTable{.ports = {port}})) {
      constexpr std::size_t kAbovePort = 2;  // "ports", "0"
      if (path.size() > kAbovePort) values[Join(std::span(path).subspan(kAbovePort), " ")] = value;
    }
  }
  for (const Link& link : host.links) {
    const std::string name = "link " + link.name;
    profile[""][name] = kPresent;
    for (const auto& [path, value] : LeavesOf(link))
      profile[""][name + " " + Join(path, " ")] = value;
  }
  return profile;
}

// Tells which changes of fields would only repeat a worded change.
class Told {
 public:
  Told(const std::vector<Difference>& worded, const Host& host) {
    for (const Difference& change : worded) {
      if (change.what == "port") fields_.emplace(change.port, "port");
      for (const auto& [key, words] : kToldAs) {
        if (change.what == words || change.what.starts_with(std::string(words) + " ") ||
            change.what.starts_with(std::string(words) + "'s "))
          fields_.emplace(change.port, key);
      }
      const Port* port = FindPort(host.table, change.port);
      if (port == nullptr || !port->netdev) continue;
      if (change.what == "state") fields_.emplace("", "link " + *port->netdev + " carrier");
      if (change.what == "netdev's MTU") fields_.emplace("", "link " + *port->netdev + " mtu");
    }
  }

  bool Covers(const Difference& field) const {
    return fields_.contains(
        {field.port, field.port.empty() ? field.what : field.what.substr(0, field.what.find(' '))});
  }

 private:
  std::set<std::pair<std::string, std::string>> fields_;
};

// The order breaks ties between source addresses.
void AddReordering(const IpConfig& before, const IpConfig& after,
                   std::vector<Difference>& changes) {
  const auto list = [](const IpConfig& config) {
    std::vector<std::string> addresses;
    addresses.reserve(config.addresses.size());
    for (const LocalAddress& local : config.addresses) addresses.push_back(local.prefix.ToString());
    return addresses;
  };
  const std::vector<std::string> first = list(before);
  const std::vector<std::string> second = list(after);
  if (first == second ||
      std::multiset(first.begin(), first.end()) != std::multiset(second.begin(), second.end()))
    return;
  changes.push_back({"", "the order of addresses", Join(first, ", "), Join(second, ", ")});
}

// By port.
std::map<std::string, std::int64_t> LinkDownsOf(const doctor::Facts& facts) {
  std::map<std::string, std::int64_t> counts;
  for (const auto& [path, value] : LeavesOf(facts)) {
    if (path.front() != "counters" || path.back() != "link_downed") continue;
    if (const auto count = ParseDigits<std::int64_t>(value, 10)) counts[path[1]] = *count;
  }
  return counts;
}

// A link that went down and came back leaves no other trace.
void AddLinkFlaps(const doctor::Facts& before, const doctor::Facts& after,
                  std::vector<Difference>& changes) {
  const auto earlier = LinkDownsOf(before);
  for (const auto& [port, count] : LinkDownsOf(after)) {
    if (earlier.contains(port) && count > earlier.at(port))
      changes.push_back(
          {port, "link_downed", std::to_string(earlier.at(port)), std::to_string(count)});
  }
}

}  // namespace

std::vector<Difference> Changes(const HostFacts& before, const HostFacts& after) {
  // A host may have a million routes, which are put into words only if there is need.
  const bool with_ip = before.host.ip && after.host.ip && before.host.ip != after.host.ip;
  std::vector<Difference> changes =
      Subtract(WordedProfileOf(before, with_ip), WordedProfileOf(after, with_ip));
  if (before.host.table != after.host.table || before.host.links != after.host.links) {
    const Told told(changes, after.host);
    for (Difference& field : Subtract(FieldsOf(before.host), FieldsOf(after.host))) {
      if (!told.Covers(field)) changes.push_back(std::move(field));
    }
  }
  if (with_ip) AddReordering(*before.host.ip, *after.host.ip, changes);
  AddLinkFlaps(before.facts, after.facts, changes);
  std::ranges::sort(changes, [](const Difference& a, const Difference& b) {
    return a.port != b.port ? NaturalLess(a.port, b.port) : NaturalLess(a.what, b.what);
  });
  return changes;
}

}  // namespace portcap::compare
