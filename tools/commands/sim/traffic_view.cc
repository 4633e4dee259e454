#include "portcap/tools/commands/sim/traffic_view.h"

#include <vector>

#include "portcap/tools/common/words.h"

namespace portcap::cli {
namespace {

std::string CountsOf(const fabric::WireTraffic& traffic) {
  if (!traffic.Any() && traffic.refused == 0) return "nothing";
  std::vector<std::string> counts{Counted(traffic.connections, "connection")};
  if (traffic.requests > traffic.connections) {
    counts.push_back(Counted(traffic.requests - traffic.connections, "unaccepted request"));
  }
  counts.push_back(Counted(traffic.packets, "packet"));
  counts.push_back(Counted(traffic.bytes, "byte"));
  if (traffic.refused > 0) counts.push_back(Counted(traffic.refused, "refused packet"));
  return Join(counts, ", ");
}

}  // namespace

std::string TrafficText(std::span<const fabric::WireTraffic> wires) {
  std::vector<std::string> parts;
  for (const fabric::WireTraffic& traffic : wires) {
    parts.push_back(traffic.wire + ": " + CountsOf(traffic));
  }
  return parts.empty() ? "nothing" : Join(parts, "; ");
}

}  // namespace portcap::cli
