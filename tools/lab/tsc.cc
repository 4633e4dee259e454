#include "portcap/tools/lab/tsc.h"

#ifdef __x86_64__

#include <x86intrin.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>

namespace portcap::lab {
namespace {

struct Reading {
  std::uint64_t ticks = 0;
  std::chrono::steady_clock::time_point time;
  std::uint64_t uncertainty = 0;  // In ticks.
};

// The best of several, since the thread may lose its core in the middle of one.
Reading ReadBothClocks() {
  std::array<Reading, 16> readings;
  for (Reading& reading : readings) {
    reading.ticks = __rdtsc();
    reading.time = std::chrono::steady_clock::now();
    reading.uncertainty = __rdtsc() - reading.ticks;
  }
  return std::ranges::min(readings, {}, &Reading::uncertainty);
}

std::uint64_t MeasureKhz() {
  const Reading first = ReadBothClocks();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const Reading last = ReadBothClocks();
  const std::chrono::duration<double, std::milli> elapsed = last.time - first.time;
  return static_cast<std::uint64_t>(static_cast<double>(last.ticks - first.ticks) /
                                    elapsed.count());
}

}  // namespace

std::optional<std::uint64_t> HostTscKhz() {
  static const std::uint64_t khz = MeasureKhz();
  return khz;
}

}  // namespace portcap::lab

#else

std::optional<std::uint64_t> portcap::lab::HostTscKhz() { return std::nullopt; }

#endif
