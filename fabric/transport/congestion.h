#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "portcap/base/clock.h"

// RoCE cards count on switches that lose nothing. An ordinary network has none, so these keep a
// sender from overrunning the path. Both grow while all goes well, and halve at a loss.
namespace portcap::fabric::transport {

// How many packets a requester may have in flight. It works as TCP's window does.
class CongestionWindow {
 public:
  std::uint32_t Packets(std::uint32_t mtu) const {
    return std::clamp(bytes_ / mtu, kMinPackets, kMaxPackets);
  }

  void OnAcknowledged(std::uint64_t packets, std::uint32_t mtu) {
    const std::uint64_t growth = lost_any_ ? packets * mtu / Packets(mtu) : packets * mtu;
    bytes_ = static_cast<std::uint32_t>(std::min<std::uint64_t>(bytes_ + growth, kMaxBytes));
  }

  void OnLoss(std::uint32_t mtu) {
    bytes_ = Packets(mtu) * mtu / 2;
    lost_any_ = true;
  }

 private:
  // Enough for a later packet to show a loss, which otherwise costs a whole time-out.
  static constexpr std::uint32_t kMinPackets = 8;
  static constexpr std::uint32_t kMaxPackets = 512;
  static constexpr std::uint32_t kMaxBytes = 512 << 10;

  std::uint32_t bytes_ = 128 << 10;
  bool lost_any_ = false;
};

// How fast a responder answers a long READ, whose packets nobody acknowledges.
class Pacer {
 public:
  static constexpr Duration kTick = std::chrono::milliseconds(1);

  std::uint32_t allowance() const { return per_tick_ - std::min(spent_, per_tick_); }
  void Spend(std::uint32_t bytes) { spent_ += bytes; }

  void OnTick() {
    if (allowance() == 0) per_tick_ = std::min(per_tick_ + kStep, kMaxPerTick);
    spent_ = 0;
  }

  void OnLoss() { per_tick_ = std::max(per_tick_ / 2, kStep); }

 private:
  static constexpr std::uint32_t kStep = 8 << 10;
  static constexpr std::uint32_t kMaxPerTick = 4 << 20;

  std::uint32_t per_tick_ = 128 << 10;
  std::uint32_t spent_ = 0;
};

}  // namespace portcap::fabric::transport
