#include "portcap/fabric/lossy_wire.h"

#include <algorithm>

namespace portcap::fabric {
namespace {

constexpr Duration kMinHoldBack = std::chrono::milliseconds(1);
constexpr Duration kHoldBackSpread = std::chrono::milliseconds(10);

double Either(double a, double b) { return 1 - (1 - a) * (1 - b); }

// Two InfiniBand ports of one host still talk through the switch.
bool StaysInside(const FabricPort& from, const FabricPort& to) {
  return from.port->Has(Cap::kTechIb) ? &from == &to : from.host == to.host;
}

}  // namespace

LossyWires::LossyWires(const std::vector<Wire>& wires, std::uint64_t seed) : rng_(seed) {
  for (const Wire& wire : wires) {
    if (wire.gbps) gbps_[faults_.size()] = *wire.gbps;
    faults_.push_back(wire.faults);
  }
}

std::optional<double> LossyWires::GbpsBetween(const FabricPort& from, const FabricPort& to) const {
  const auto limit = gbps_.find(from.wire);
  if (limit == gbps_.end() || StaysInside(from, to)) return std::nullopt;
  return limit->second;
}

Duration LossyWires::Serialize(const FabricPort& from, const FabricPort& to, Duration now,
                               std::size_t size) {
  const std::optional<double> bits_per_nanosecond = GbpsBetween(from, to);
  if (!bits_per_nanosecond) return now;
  const auto time =
      static_cast<Duration::rep>(8 * static_cast<double>(size) / *bits_per_nanosecond);
  Duration& busy_until = busy_until_[&from];
  return busy_until = std::max(busy_until, now) + Duration(time);
}

Faults LossyWires::On(std::size_t wire, const FabricPort& from, std::size_t payload) const {
  if (wire >= faults_.size()) return {};
  const Faults& faults = faults_[wire];
  if (faults.from && *faults.from != from.host_name) return {};
  if (faults.larger_than != 0 && payload <= faults.larger_than) return {};
  return {faults.drop, faults.duplicate, faults.reorder, faults.delay};
}

Faults LossyWires::Between(const FabricPort& from, const FabricPort& to,
                           std::size_t payload) const {
  if (StaysInside(from, to)) return {};
  if (from.silent || to.silent) return {.drop = 1};
  Faults near = On(from.wire, from, payload);
  if (from.wire == to.wire) return near;
  const Faults far = On(to.wire, from, payload);
  return {.drop = Either(near.drop, far.drop),
          .duplicate = Either(near.duplicate, far.duplicate),
          .reorder = Either(near.reorder, far.reorder),
          .delay = near.delay + far.delay};
}

// Long enough to be overtaken by packets that are merely delayed.
Duration LossyWires::HoldBack(const Faults& faults) {
  if (!rng_.Bernoulli(faults.reorder)) return {};
  return kMinHoldBack + rng_.UpTo(kHoldBackSpread + 2 * faults.delay);
}

std::vector<Duration> LossyWires::Carry(const FabricPort& from, const FabricPort& to, Duration now,
                                        std::size_t payload) {
  const Faults faults = Between(from, to, payload);
  if (rng_.Bernoulli(faults.drop)) return {};
  std::vector<Duration> arrivals(rng_.Bernoulli(faults.duplicate) ? 2 : 1);
  Duration& last = last_arrival_[{&from, &to}];
  for (Duration& arrival : arrivals) {
    last = std::max(last, now + rng_.UpTo(faults.delay));
    arrival = last + HoldBack(faults);
  }
  return arrivals;
}

std::size_t LossyWires::Cut(const FabricPort& from, const FabricPort& to, std::size_t payload,
                            std::size_t size) {
  constexpr double kChanceOfCut = 0.6;
  if (!IsFaulty(from, to, payload) || !rng_.Bernoulli(kChanceOfCut)) return size;
  return 1 + rng_.Below(size);
}

Duration LossyWires::Delay(const FabricPort& from, const FabricPort& to, std::size_t payload) {
  const Faults faults = Between(from, to, payload);
  const Duration delay = rng_.UpTo(faults.delay);
  return delay + HoldBack(faults);
}

bool LossyWires::Loses(const FabricPort& from, const FabricPort& to, std::size_t payload) {
  return rng_.Bernoulli(Between(from, to, payload).drop);
}

}  // namespace portcap::fabric
