#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "portcap/base/bytes.h"
#include "portcap/base/result.h"

namespace portcap {

class Domain;
class Slice;

// What a peer may do to a buffer, once it has been given the address.
enum class Access { kNone, kRead, kWrite, kReadWrite };

// A place in the peer's memory.
struct RemoteAddress {
  std::uint64_t address = 0;
  std::uint32_t key = 0;

  // To send: the address and then the key, both big endian.
  static constexpr std::size_t kEncodedSize = 12;
  std::array<std::byte, kEncodedSize> Encode() const;
  static Result<RemoteAddress> Decode(ByteView bytes);  // From their start. More may follow.
};

// Memory for requests. It belongs to no device: it is registered with each when first used there,
// so it serves again after a failover. It may go before or after its connections; a request that
// is still in flight then fails. Connections on several threads may share one.
class Buffer {
 public:
  explicit Buffer(std::size_t size, Access access = Access::kNone);  // Filled with zeros.

  // Over memory that stays the caller's, and must outlive the buffer.
  static Buffer Borrow(std::span<std::byte> memory, Access access = Access::kNone);

  // The same for memory that cannot be written, such as a mapped file. Nor may `bytes()` be.
  static Buffer BorrowReadOnly(ByteView memory, bool peer_may_read = false);

  Buffer(Buffer&&) noexcept;
  Buffer& operator=(Buffer&&) noexcept;
  ~Buffer();

  std::span<std::byte> bytes() const;
  std::size_t size() const { return bytes().size(); }

  // A part that is out of bounds fails when it is used.
  Slice first(std::size_t length) const;
  Slice slice(std::size_t offset, std::size_t length) const;

  // Drops every registration. That voids the keys that peers hold, and lets go of devices that are
  // gone. No other thread may be using the buffer.
  void Deregister();

 private:
  friend class Slice;
  struct State;

  explicit Buffer(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// All or part of a buffer, which must outlive it. By default it is empty.
class Slice {
 public:
  Slice() = default;
  Slice(const Buffer& buffer);  // NOLINT(google-explicit-constructor): the whole of it.

 private:
  friend class Buffer;
  friend class Transfers;

  // With a registration in that domain that has at least these ibv_access_flags.
  Result<ibv_sge> Local(const std::shared_ptr<const Domain>& domain, int access) const;
  // The same at no cost, if there is nothing to register or refuse. Otherwise its length is zero.
  ibv_sge FindLocal(const Domain& domain, int access) const;
  Result<RemoteAddress> Remote(const std::shared_ptr<const Domain>& domain) const;

  Result<const ibv_mr*> Register(const std::shared_ptr<const Domain>& domain, int access) const;
  bool IsWithinBuffer() const;
  std::uint64_t address() const;

  Buffer::State* buffer_ = nullptr;
  std::size_t offset_ = 0;
  std::size_t length_ = 0;
};

}  // namespace portcap
