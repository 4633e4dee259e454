#pragma once

#include <cstdint>
#include <iterator>

#include "portcap/base/clock.h"

namespace portcap {

// Random choices that a seed fixes on every platform, which the standard distributions do not.
class Rng {
 public:
  explicit Rng(std::uint64_t seed) : state_(seed) {}

  // SplitMix64.
  std::uint64_t Next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  std::uint64_t Below(std::uint64_t count) { return count == 0 ? 0 : Next() % count; }
  bool OneIn(std::uint64_t count) { return Below(count) == 0; }
  const auto& Pick(const auto& items) { return items[Below(std::size(items))]; }

  bool Bernoulli(double probability) {
    return static_cast<double>(Next() >> 11) * 0x1p-53 < probability;
  }

  Duration UpTo(Duration longest) {
    return Duration(Below(static_cast<std::uint64_t>(longest.count()) + 1));
  }

 private:
  std::uint64_t state_;
};

}  // namespace portcap
