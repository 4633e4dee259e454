#include "portcap/tools/hardware/qos.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/text.h"

namespace portcap::hardware {
namespace {

bool Includes(PriorityMask mask, int priority) { return (mask >> priority & 1) != 0; }

TrafficClass EcnCapableClass(int dscp) { return static_cast<TrafficClass>(dscp << 2 | 2); }

std::string MaskText(PriorityMask mask) {
  std::vector<std::string> numbers;
  for (int priority = 0; priority < kPriorities; ++priority) {
    if (Includes(mask, priority)) numbers.push_back(std::to_string(priority));
  }
  if (numbers.empty()) return "off";
  return numbers.size() == kPriorities ? "on all priorities" : "on priority " + Join(numbers, "+");
}

}  // namespace

std::optional<bool> IsLossless(const Qos& qos, TrafficClass traffic_class) {
  if (!qos.pfc || qos.trust != Trust::kDscp || !qos.priority_of_dscp) return std::nullopt;
  return Includes(*qos.pfc, qos.priority_of_dscp->at(traffic_class >> 2));
}

std::optional<TrafficClass> IntendedClass(const Qos& qos) {
  constexpr int kUsualDscp = 26;  // NVIDIA's and Broadcom's guides both give it to RoCE.
  if (qos.forced_class) return qos.forced_class;
  if (qos.cm_class && IsLossless(qos, *qos.cm_class) != false) return qos.cm_class;
  if (IsLossless(qos, 0) != false) return std::nullopt;
  if (IsLossless(qos, EcnCapableClass(kUsualDscp)) == true) return EcnCapableClass(kUsualDscp);
  for (int dscp = 1; dscp < kCodePoints; ++dscp) {
    if (IsLossless(qos, EcnCapableClass(dscp)) == true) return EcnCapableClass(dscp);
  }
  return qos.cm_class;
}

std::string QosText(const Qos& qos) {
  std::vector<std::string> parts;
  if (qos.pfc) parts.push_back("PFC " + MaskText(*qos.pfc));
  if (qos.trust) parts.push_back(fmt::format("trust {}", NameOf(*qos.trust)));
  if (qos.ecn) parts.push_back("ECN " + MaskText(*qos.ecn));
  if (const std::optional<TrafficClass> intended = IntendedClass(qos)) {
    parts.push_back(fmt::format("{}traffic class {} (DSCP {})", qos.forced_class ? "forced " : "",
                                *intended, *intended >> 2));
  }
  return Join(parts, ", ");
}

void Describe(Json& json, Qos& qos) {
  json.Field("pfc", qos.pfc);
  json.Field("ecn", qos.ecn);
  json.Field("trust", qos.trust);
  json.Field("priority_of_dscp", qos.priority_of_dscp);
  json.Field("forced_class", qos.forced_class);
  json.Field("cm_class", qos.cm_class);
  if (const auto& map = qos.priority_of_dscp;
      map && (map->size() != kCodePoints || std::ranges::max(*map) >= kPriorities)) {
    json.Refuse("needs 64 priorities, from 0 to 7, in priority_of_dscp");
  }
}

}  // namespace portcap::hardware
