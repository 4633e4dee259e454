#pragma once

#include <cstdint>

#include "portcap/base/clock.h"

namespace portcap::messaging {

// How fast a rail moves bytes while it has some to move, over about the last tenth of a second.
class Pace {
 public:
  // Less than this takes its round trip, whatever the rail's bandwidth.
  static constexpr std::uint64_t kMinSample = 16 << 10;

  void Add(std::uint64_t bytes, Duration took) {
    if (bytes < kMinSample) return;
    const double seconds = std::chrono::duration<double>(took).count();
    const double kept = kMemory / (kMemory + seconds);
    bytes_ = kept * bytes_ + static_cast<double>(bytes);
    seconds_ = kept * seconds_ + seconds;
    measured_ = true;
  }

  bool measured() const { return measured_; }
  double bytes_per_second() const { return bytes_ / seconds_; }

  std::uint64_t BytesIn(Duration time) const {
    return static_cast<std::uint64_t>(bytes_per_second() *
                                      std::chrono::duration<double>(time).count());
  }

 private:
  static constexpr double kMemory = 0.05;  // Seconds.

  // A guess that the first samples outweigh. It is low, since a slow rail would take long over
  // more.
  double bytes_ = 6400;
  double seconds_ = 1e-4;
  bool measured_ = false;
};

}  // namespace portcap::messaging
