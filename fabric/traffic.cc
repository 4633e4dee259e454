#include "portcap/fabric/traffic.h"

#include <fmt/core.h>

namespace portcap::fabric {

TrafficCounter::TrafficCounter(const std::vector<Wire>& wires) {
  for (const Wire& wire : wires) wires_.emplace(wires_.size(), WireTraffic{wire.name});
}

template <typename Count>
void TrafficCounter::OnWires(End from, End to, Count count) {
  const auto on_wire_of = [&](const FabricPort& fabric_port) {
    const auto [entry, is_new] = wires_.try_emplace(fabric_port.wire);
    WireTraffic& traffic = entry->second;
    if (is_new) traffic.wire = fmt::format("{} of {}", fabric_port.name, fabric_port.host_name);
    if (from.job != to.job) traffic.between_jobs = true;
    count(traffic);
  };
  on_wire_of(*from.fabric_port);
  if (to.fabric_port->wire != from.fabric_port->wire) on_wire_of(*to.fabric_port);
}

void TrafficCounter::CountRequest(End active, End passive) {
  OnWires(active, passive, [](WireTraffic& traffic) { ++traffic.requests; });
}

void TrafficCounter::CountConnection(End active, End passive) {
  OnWires(active, passive, [](WireTraffic& traffic) { ++traffic.connections; });
}

void TrafficCounter::CountPackets(End from, End to, std::size_t packets, std::size_t bytes) {
  OnWires(from, to, [=](WireTraffic& traffic) {
    traffic.packets += packets;
    traffic.bytes += bytes;
  });
  PortCounters& sender = ports_[from.fabric_port];
  sender.sent_packets += packets;
  sender.sent_bytes += bytes;
  PortCounters& receiver = ports_[to.fabric_port];
  receiver.received_packets += packets;
  receiver.received_bytes += bytes;
}

void TrafficCounter::CountRefusal(const FabricPort& at) {
  OnWires({&at}, {&at}, [](WireTraffic& traffic) { ++traffic.refused; });
}

std::vector<WireTraffic> TrafficCounter::Totals() const {
  std::vector<WireTraffic> totals;
  totals.reserve(wires_.size());
  for (const auto& [index, traffic] : wires_) totals.push_back(traffic);
  return totals;
}

std::map<std::size_t, HostCounters> TrafficCounter::ByHost() const {
  std::map<std::size_t, HostCounters> hosts;
  for (const auto& [port, counters] : ports_) hosts[port->host][port->name] = counters;
  return hosts;
}

}  // namespace portcap::fabric
