#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "portcap/consumer/buffer.h"

namespace portcap {

// Blocks of one size, each of which starts on a page. A connection registers the whole pool once,
// when it first uses a block. Threads may share a pool.
//
// A block cannot be exposed, since the peer would keep its access to the block's next use.
class BufferPool {
  struct State;

 public:
  // It goes back to the pool when it is destroyed, so keep it until its requests have completed.
  // It may outlive the pool.
  class Block {
   public:
    Block(Block&&) noexcept = default;
    Block& operator=(Block other) noexcept;
    ~Block();

    std::span<std::byte> bytes() const;

    // No longer than the block.
    Slice first(std::size_t length) const&;
    Slice first(std::size_t length) const&& = delete;

    // NOLINTBEGIN(google-explicit-constructor): as for a Buffer.
    operator Slice() const& { return first(SIZE_MAX); }
    operator Slice() const&& = delete;
    // NOLINTEND(google-explicit-constructor)

   private:
    friend class BufferPool;

    Block(std::shared_ptr<State> pool, std::size_t offset)
        : pool_(std::move(pool)), offset_(offset) {}

    std::shared_ptr<State> pool_;
    std::size_t offset_;
  };

  BufferPool(std::size_t block_size, std::size_t count);

  // Nothing while all are taken. It holds what its last user left in it.
  std::optional<Block> Take() const;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace portcap
