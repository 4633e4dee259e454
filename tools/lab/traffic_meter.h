#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

#include "portcap/base/fd.h"
#include "portcap/base/names.h"

namespace portcap::lab {

// What a machine's RDMA devices did. Later values say more.
enum class Activity {
  kUnknown,
  kNone,
  kSent,      // They sent something, but nothing reached a program here.
  kReceived,  // A connection request, its acceptance or a data packet arrived.
};

constexpr auto NamesOf(Activity) {
  using enum Activity;
  return std::to_array<Named<Activity>>(
      {{kUnknown, "unknown"}, {kNone, "none"}, {kSent, "sent"}, {kReceived, "received"}});
}

// Watches the kernel's RDMA traffic. rxe counts its packets. siw counts nothing, but all its
// traffic follows a connection request, which rdma_cm's tracepoint shows.
class TrafficMeter {
 public:
  // Takes over the kernel's tracing, so it is only for guests. Without it, or if the kernel cannot
  // trace, only rxe is measured.
  void StartTracing();

  // Since this was last called. With tracing it covers all devices, and otherwise only `device`.
  Activity Take(const std::string& device);

 private:
  struct Packets {
    std::int64_t sent = 0;
    std::int64_t received = 0;
  };

  Activity TakeEvents() const;
  Activity TakePackets(const std::string& device);

  Fd trace_;
  std::map<std::string, Packets> packets_;  // By device, when last taken.
};

}  // namespace portcap::lab
