#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "portcap/fabric/uplink.h"
#include "portcap/wire/ib/transport.h"

namespace portcap::fabric::real {

// Makes bursts of the packets that come in a row, so that a process gets them together. Cutting a
// burst gives back the same packets.
class BurstJoiner {
 public:
  using Allocator = std::function<PacketBuffer(std::size_t)>;
  using Sink = std::function<void(const Packet&)>;

  BurstJoiner(Allocator allocate, Sink sink)
      : allocate_(std::move(allocate)), sink_(std::move(sink)) {}

  // False if the bytes are no packet. They must last until the next Flush.
  bool Add(const ib::PathRecord& path, ByteView bytes);
  void Flush();

 private:
  bool Continues(const ib::Burst& next) const;

  const Allocator allocate_;
  const Sink sink_;
  ib::PathRecord path_;
  ByteView first_;
  std::vector<ib::Burst> packets_;
};

}  // namespace portcap::fabric::real
