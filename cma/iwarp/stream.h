#pragma once

#include <functional>

#include "portcap/base/bytes.h"

namespace portcap::iwarp {

// One end of a TCP connection. Destroying it closes the connection, after what was written.
class Stream {
 public:
  // These run only from the timer queue, and may destroy the stream.
  struct Reader {
    std::function<void(ByteView)> on_data;     // Cut anywhere, and never empty.
    std::function<void(int os_error)> on_end;  // 0 if the peer closed it.
  };

  virtual ~Stream() = default;

  // Must be called before the timer queue next moves.
  virtual void Read(Reader reader) = 0;
  virtual void Write(ByteView bytes) = 0;

  // The peer has sent what no correct peer would.
  virtual void CountRefusal() {}
};

}  // namespace portcap::iwarp
