#pragma once

#include <limits>
#include <string>
#include <string_view>

#include "portcap/base/clock.h"
#include "portcap/base/fd.h"
#include "portcap/base/result.h"

namespace portcap {

// Lines of text, both ways over a socket or a serial port. Its errors have only a code and an
// errno: kTimedOut at the deadline, and kDisconnected at the end of the stream. Not thread-safe.
class LineStream {
 public:
  // A read gives up with kCancelled once `cancel` is readable.
  explicit LineStream(Fd stream, int cancel = -1) : stream_(std::move(stream)), cancel_(cancel) {}

  const Fd& fd() const { return stream_; }
  std::string_view unread() const { return unread_; }

  // `text` has its newlines. The deadline holds only if the descriptor does not block.
  Result<void> Write(std::string_view text, const Deadline& deadline);

  // Without its newline. A line that is too long fails with kWrongResult.
  Result<std::string> ReadLine(const Deadline& deadline,
                               std::size_t longest = std::numeric_limits<std::size_t>::max() - 1);

  // Waits for more to come, and adds it to what is unread.
  Result<void> Fill(const Deadline& deadline);

 private:
  Fd stream_;
  int cancel_;
  std::string unread_;
};

}  // namespace portcap
