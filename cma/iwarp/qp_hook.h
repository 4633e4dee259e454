#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "portcap/base/result.h"
#include "portcap/cma/iwarp/stream.h"
#include "portcap/wire/iwarp/parameters.h"

namespace portcap::iwarp {

// A QP as the CM sees it. Its number is not reused while this lives, even if its owner destroys it.
class HeldQp {
 public:
  virtual ~HeldQp() = default;

  // Moves it to RTS, in which its data follows `stream`. `on_stop` runs if its owner then closes,
  // fails or destroys it, inside the owner's call, and may destroy this.
  virtual Result<void> Start(Stream& stream, ReadDepths depths, std::function<void()> on_stop) = 0;

  // The connection is over, or never came about: moves it to the error state.
  virtual void Close() = 0;

  // This side ends the connection in good order: moves it to closing, if it has such a state.
  virtual void Drain() { Close(); }
};

// Null if the device has no such QP.
using QpHook = std::function<std::unique_ptr<HeldQp>(std::uint32_t number)>;

}  // namespace portcap::iwarp
