#pragma once

#include <cstdint>

namespace portcap::fabric {

// What programs tell one model of card from another by. By default it names no maker, as on rxe.
struct Maker {
  std::uint32_t vendor_id = 0xffffff;
  std::uint32_t part_id = 1;
  std::uint32_t hardware_version = 0;

  bool operator==(const Maker&) const = default;
};

// The defaults are also the most that a device can offer.
struct QueueLimits {
  std::uint32_t work_requests = 32768;  // In one queue.
  std::uint32_t sges = 32;
  std::uint32_t inline_data = 1024;
  std::uint32_t cq_entries = (1 << 22) - 1;

  bool operator==(const QueueLimits&) const = default;
};

// Where real devices' verbs differ, and the table does not say.
struct PortOptions {
  bool xrc = true;  // Needs the InfiniBand transport as well.

  // On iWARP, the sink of an RDMA READ may lack remote write access, as on siw.
  bool lax_read_sink = false;

  // A device has those of its first port.
  Maker maker{};
  QueueLimits limits{};

  bool operator==(const PortOptions&) const = default;
};

}  // namespace portcap::fabric
