#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "portcap/base/json.h"

namespace portcap::hardware {

inline constexpr int kPriorities = 8;
inline constexpr int kCodePoints = 64;

// What gives a packet its priority: its VLAN tag, or its IP header.
enum class Trust { kPcp, kDscp };

constexpr auto NamesOf(Trust) {
  return std::to_array<Named<Trust>>({{Trust::kPcp, "pcp"}, {Trust::kDscp, "dscp"}});
}

// The DSCP, and then two bits for ECN. RoCE v2 sends it as IP's type of service.
using TrafficClass = std::uint8_t;

// Bit N is for priority N.
using PriorityMask = std::uint8_t;

// The quality of service of a RoCE port. Drivers differ in which of these they tell.
struct Qos {
  std::optional<PriorityMask> pfc;
  std::optional<PriorityMask> ecn;  // Where the port both notifies of congestion and reacts to it.
  std::optional<Trust> trust;
  std::optional<std::vector<std::uint8_t>> priority_of_dscp;  // kCodePoints of them.
  std::optional<TrafficClass> forced_class;  // On every QP that the kernel sets up.
  std::optional<TrafficClass> cm_class;      // On those that rdma_cm connects.

  bool operator==(const Qos&) const = default;
};

// Whether PFC is on for the priority of this class. Empty if the settings do not tell.
std::optional<bool> IsLossless(const Qos& qos, TrafficClass traffic_class);

// The class that the site means RDMA to use. Empty if nothing says that 0 will not do.
std::optional<TrafficClass> IntendedClass(const Qos& qos);

// "PFC on priority 3, trust dscp, ECN on all priorities, forced class 106", of what is known.
std::string QosText(const Qos& qos);

void Describe(Json& json, Qos& qos);

}  // namespace portcap::hardware
