#include "portcap/tools/commands/compare/differences.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "portcap/tools/common/port_view.h"

namespace portcap::compare {
namespace {

// Whether a fact is bound to differ between like hosts, or tells only how it was read.
bool IsPersonal(const Leaf& leaf, const Host& host) {
  const std::vector<std::string>& path = leaf.path;
  const std::string& fact = path.front();
  if (fact == "job" || fact == "queue_pairs" || fact == "unknown" || path.back().ends_with("guid"))
    return true;
  if (fact == "devices" || fact == "cm_node")
    return path.back() == "path" || path.back() == "number";
  if (fact != "arp" || path.size() < 2) return false;
  return std::ranges::none_of(host.table.ports,
                              [&](const Port& port) { return port.HasNetdev(path[1]); });
}

Profile SharedProfileOf(const HostFacts& subject) {
  Profile profile = ProfileOf(subject.host, Identity::kWithout);
  AddFacts(profile, subject, [&](const Leaf& leaf) { return !IsPersonal(leaf, subject.host); });
  return profile;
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

std::vector<Difference> Differences(const HostFacts& first, const HostFacts& second) {
  return Subtract(SharedProfileOf(first), SharedProfileOf(second));
}

std::vector<Group> GroupHosts(std::span<const NamedSnapshot> members) {
  // Each group is held against only so many, or time would grow with the square of their number.
  constexpr std::size_t kMaxModels = 4;
  std::map<Profile, std::vector<const NamedSnapshot*>> alike;
  for (const NamedSnapshot& member : members) alike[SharedProfileOf(member)].push_back(&member);
  std::vector<const decltype(alike)::value_type*> sets;
  sets.reserve(alike.size());
  for (const auto& set : alike) sets.push_back(&set);
  std::ranges::sort(sets, {}, [](const auto* set) {
    return std::pair(-std::ssize(set->second), set->second.front());
  });

  std::vector<Group> groups;
  for (const auto* set : sets) {
    const auto& [profile, hosts] = *set;
    Group group{.summary = Summarize(hosts.front()->host)};
    for (const NamedSnapshot* member : hosts) group.hosts.push_back(member->name);
    for (std::size_t i = 0; i < std::min(groups.size(), kMaxModels); ++i) {
      if (i > 0 && groups[i].hosts.size() == hosts.size()) break;
      std::vector<Difference> differences = Subtract(sets[i]->first, profile);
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
