#include "portcap/consumer/buffer_pool.h"

#include <mutex>
#include <new>
#include <vector>

#include "portcap/consumer/data/registration.h"
#include "portcap/provider/registrable_memory.h"

namespace portcap {

struct BufferPool::State {
  State(Buffer memory, std::size_t size) : buffer(std::move(memory)), block_size(size) {}

  const Buffer buffer;
  const std::size_t block_size;

  std::mutex mutex;
  std::vector<std::size_t> free_offsets;  // Guarded by mutex. It has room for all.
};

BufferPool::BufferPool(std::size_t block_size, std::size_t count) {
  const std::size_t pages = block_size == 0 ? 1 : (block_size - 1) / PageSize() + 1;
  if (count > SIZE_MAX / PageSize() / pages) throw std::bad_alloc();
  const std::size_t stride = pages * PageSize();
  state_ = std::make_shared<State>(
      Buffer(BufferState::Allocate(stride * count, Access::kNone, /*registers_whole=*/true)),
      block_size);
  state_->free_offsets.reserve(count);
  while (count > 0) state_->free_offsets.push_back(--count * stride);
}

std::optional<BufferPool::Block> BufferPool::Take() const {
  const std::scoped_lock lock(state_->mutex);
  if (state_->free_offsets.empty()) return std::nullopt;
  const std::size_t offset = state_->free_offsets.back();
  state_->free_offsets.pop_back();
  return Block(state_, offset);
}

BufferPool::Block& BufferPool::Block::operator=(Block other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(offset_, other.offset_);
  return *this;
}

BufferPool::Block::~Block() {
  if (!pool_) return;
  const std::scoped_lock lock(pool_->mutex);
  pool_->free_offsets.push_back(offset_);
}

std::span<std::byte> BufferPool::Block::bytes() const {
  return pool_->buffer.bytes().subspan(offset_, pool_->block_size);
}

Slice BufferPool::Block::first(std::size_t length) const& {
  return pool_->buffer.slice(offset_, std::min(length, pool_->block_size));
}

}  // namespace portcap
