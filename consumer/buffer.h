#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "portcap/base/bytes.h"
#include "portcap/consumer/remote_memory.h"

namespace portcap {

class Buffer;
class BufferState;

// The most that a peer can be allowed to do to a buffer. It can do nothing until a slice has been
// exposed to it. kAtomic allows reads, writes and atomic operations.
enum class Access { kNone, kRead, kWrite, kReadWrite, kAtomic };

// All or part of a buffer, which must outlive it. By default it is empty.
class Slice {
 public:
  Slice() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): the whole of it.
  inline Slice(const Buffer& buffer);
  Slice(const Buffer&& temporary) = delete;

  std::size_t size() const { return length_; }

 private:
  friend class Buffer;
  friend class HeldSlice;
  friend class RegistrationCache;

  Slice(BufferState* buffer, std::size_t offset, std::size_t length)
      : buffer_(buffer), offset_(offset), length_(length) {}

  BufferState* buffer_ = nullptr;
  std::size_t offset_ = 0;
  std::size_t length_ = 0;
};

// Memory for requests. It belongs to no device: each connection registers the parts that it uses,
// so it serves again after a failover. Connections on several threads may share one.
//
// It may go before or after its connections. If it owns its memory, sends and writes that are in
// flight keep that until they complete. Any other request that is in flight fails.
class Buffer {
 public:
  explicit Buffer(std::size_t size, Access access = Access::kNone);  // Filled with zeros.

  // Over memory that stays the caller's, and must outlive the buffer.
  static Buffer Borrow(std::span<std::byte> memory, Access access = Access::kNone);

  // The same for memory that cannot be written, such as a mapped file. Nor may `bytes()` be.
  static Buffer BorrowReadOnly(ByteView memory, bool peer_may_read = false);

  // Over part of a dma-buf, such as a GPU's memory. The descriptor must stay open for as long as
  // the buffer lasts. `bytes()` is empty.
  static Buffer BorrowDmabuf(int fd, std::uint64_t offset, std::size_t size,
                             Access access = Access::kNone);

  // Over a region that the caller has registered, and that must outlive the buffer. It serves only
  // connections on the region's PD, and cannot be exposed: give the peer the region's own key.
  static Buffer BorrowRegistered(ibv_mr& region);

  Buffer(Buffer&&) noexcept;
  Buffer& operator=(Buffer&&) noexcept;
  ~Buffer();

  std::span<std::byte> bytes() const;
  std::size_t size() const { return whole_.size(); }

  // A part that is out of bounds fails when it is used.
  Slice first(std::size_t length) const&;
  Slice slice(std::size_t offset, std::size_t length) const&;

  // A temporary buffer would be gone before the request that it is for.
  Slice first(std::size_t length) const&& = delete;
  Slice slice(std::size_t offset, std::size_t length) const&& = delete;

  // Drops every connection's registrations of it, which voids the keys of all peers. To revoke one
  // peer's access, use an Exposure. No other thread may be using the buffer.
  void Deregister();

 private:
  friend class BufferPool;
  friend class Slice;

  explicit Buffer(std::shared_ptr<BufferState> state);

  std::shared_ptr<BufferState> state_;
  Slice whole_;
};

Slice::Slice(const Buffer& buffer) : Slice(buffer.whole_) {}

}  // namespace portcap
