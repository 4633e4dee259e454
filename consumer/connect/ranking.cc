#include <fmt/core.h>
#include <sched.h>

#include <limits>
#include <map>

#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/consumer/options.h"

namespace portcap {
namespace {

constexpr int kFarthest = std::numeric_limits<int>::max();

// From `node` to each that is online. The kernel lists them in that order, with no gaps.
std::map<int, int> ReadDistances(int node) {
  constexpr std::string_view kNodes = "/sys/devices/system/node";
  std::map<int, int> distances;
  for (const std::string& name : ListDirectory(kNodes).value_or({})) {
    if (!name.starts_with("node")) continue;
    if (const auto number = ParseDigits<int>(name.substr(4), 10)) distances[*number] = kFarthest;
  }
  const std::string row = ReadFile(fmt::format("{}/node{}/distance", kNodes, node)).value_or("");
  auto next = distances.begin();
  for (const auto& word : Split(Trim(row), ' ')) {
    if (next != distances.end()) next++->second = ParseDigits<int>(word, 10).value_or(kFarthest);
  }
  distances[node] = 0;
  return distances;
}

}  // namespace

bool Faster(const Path& first, const Path& second) {
  return first.port.rate_gbps > second.port.rate_gbps;  // An unknown rate is the lowest.
}

Ranking Nearer(std::optional<int> numa_node) {
  if (unsigned here = 0; !numa_node && getcpu(nullptr, &here) == 0) numa_node = here;
  return [distances = ReadDistances(numa_node.value_or(0))](const Path& first, const Path& second) {
    const auto distance = [&](const Path& path) {
      const auto found = distances.find(path.port.device.numa_node.value_or(-1));
      return found == distances.end() ? kFarthest : found->second;
    };
    if (distance(first) != distance(second)) return distance(first) < distance(second);
    return Faster(first, second);
  };
}

}  // namespace portcap
