#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "portcap/consumer/buffer.h"

namespace portcap::messaging {

// Buffers for one session's large messages. One that the program has done with serves again, so its
// pages are neither faulted in nor registered anew. Thread-safe.
class MessageBuffers : public std::enable_shared_from_this<MessageBuffers> {
 public:
  // At least that large. It comes back when its last holder goes.
  Result<std::shared_ptr<const Buffer>> Take(std::size_t size);

  // Whether one has been taken since the last call.
  bool WasUsed();

 private:
  void Keep(std::unique_ptr<Buffer> buffer);

  std::mutex mutex_;  // Guards all below.
  std::vector<std::unique_ptr<Buffer>> spare_;
  std::size_t spare_bytes_ = 0;
  bool used_ = false;
};

}  // namespace portcap::messaging
