#pragma once

#include <cstdint>

#include "portcap/addr/address.h"
#include "portcap/base/bytes.h"
#include "portcap/base/clock.h"
#include "portcap/wire/ib/path_record.h"

namespace portcap::fabric {

// One step of a TCP connection, as its sender takes it.
struct Segment {
  enum class Kind { kOpen, kOpened, kData, kClose, kReset };  // SYN, SYN-ACK, data, FIN, RST.

  Kind kind = Kind::kData;
  Endpoint from;
  Endpoint to;
  ByteView data;
};

// Sees all that is put on a wire, including what is then lost. `at` is from the fabric's start.
class Tap {
 public:
  virtual ~Tap() = default;
  // One packet of the InfiniBand transport from its BTH on, and its path as its sender sees it.
  virtual void OnPacket(Duration at, const ib::PathRecord& path, ByteView packet) = 0;
  virtual void OnSegment(Duration at, const Segment& segment) = 0;
};

}  // namespace portcap::fabric
