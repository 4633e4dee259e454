#include "portcap/consumer/messaging/message_buffers.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <new>

#include "portcap/consumer/messaging/protocol.h"

namespace portcap::messaging {

Result<std::shared_ptr<const Buffer>> MessageBuffers::Take(std::size_t size) try {
  std::unique_ptr<Buffer> buffer;
  {
    const std::scoped_lock lock(mutex_);
    used_ = true;
    // The latest is the likeliest to be in a cache.
    const auto fits = std::find_if(spare_.rbegin(), spare_.rend(), [&](const auto& spare) {
      return spare->size() >= size && spare->size() / 2 <= size;
    });
    if (fits != spare_.rend()) {
      buffer = std::move(*fits);
      spare_.erase(std::prev(fits.base()));
      spare_bytes_ -= buffer->size();
    }
  }
  if (!buffer) buffer = std::make_unique<Buffer>(size);
  return std::shared_ptr<Buffer>(buffer.release(), [pool = weak_from_this()](Buffer* used) {
    std::unique_ptr<Buffer> owned(used);
    if (const std::shared_ptr<MessageBuffers> self = pool.lock()) self->Keep(std::move(owned));
  });
} catch (const std::bad_alloc&) {
  return Error{.code = ErrorCode::kSystem,
               .cause = fmt::format("there is no memory for a message of {} bytes", size),
               .remedy = "lower `max_message_size`, or raise the process's limit on memory",
               .os_error = ENOMEM};
}

void MessageBuffers::Keep(std::unique_ptr<Buffer> buffer) {
  const std::scoped_lock lock(mutex_);
  spare_bytes_ += buffer->size();
  spare_.push_back(std::move(buffer));
  while (spare_.size() > 1 &&
         (spare_bytes_ > kBulkWindow || spare_.size() > kBulkWindow / BulkCostOf(0))) {
    spare_bytes_ -= spare_.front()->size();
    spare_.erase(spare_.begin());
  }
}

bool MessageBuffers::WasUsed() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(used_, false);
}

}  // namespace portcap::messaging
