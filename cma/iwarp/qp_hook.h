#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "portcap/base/result.h"
#include "portcap/cma/iwarp/stream.h"
#include "portcap/wire/iwarp/parameters.h"

namespace portcap::iwarp {

// What a QP must know of the handshake, to go on with its stream.
struct Handover {
  bool crc = false;
  bool connector = false;
  RtrKinds rtr;  // The empty message that the connector has sent, if any.
};

// A QP as the CM sees it. Its number is not reused while this lives, even if its owner destroys it.
class HeldQp {
 public:
  virtual ~HeldQp() = default;

  // Moves it to RTS, in which its data follows `stream`. `on_stop` runs if its owner then closes,
  // fails or destroys it, inside the owner's call, and may destroy this.
  virtual Result<void> Start(Stream& stream, ReadDepths depths, std::function<void()> on_stop) = 0;

  // The handshake has ended. From now on the stream's bytes are the QP's, starting with `unread`.
  virtual void TakeOver(const Handover& /*handover*/, ByteView /*unread*/) {}

  // The connection is over, or never came about: moves it to the error state.
  virtual void Close() = 0;

  // This side ends the connection in good order: moves it to closing, if it has such a state.
  virtual void Drain() { Close(); }
};

// Null if the device has no such QP.
using QpHook = std::function<std::unique_ptr<HeldQp>(std::uint32_t number)>;

}  // namespace portcap::iwarp
