#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "portcap/consumer/buffer.h"
#include "portcap/provider/domain.h"

// Connections own registrations, and a buffer knows those over its memory. Whichever goes first, on
// whichever thread, the MR goes with it.
namespace portcap {

class Registration;

// The ibv_access_flags of memory that this side may write, and the peer use in that way.
int WritableFlags(Access access);

// Bytes of a buffer, by offset.
struct ByteRange {
  std::size_t begin = 0;
  std::size_t end = 0;

  std::size_t size() const { return end - begin; }
  bool Contains(ByteRange other) const { return begin <= other.begin && other.end <= end; }
  auto operator<=>(const ByteRange&) const = default;
};

// What a Buffer shares with its registrations. Thread-safe.
class BufferState : public std::enable_shared_from_this<BufferState> {
 public:
  // `storage` owns the memory, unless that is borrowed.
  BufferState(std::span<std::byte> memory, int flags, std::shared_ptr<const void> storage = {})
      : memory_(memory), flags_(flags), storage_(std::move(storage)) {}

  std::span<std::byte> memory() const { return memory_; }
  int flags() const { return flags_; }  // The most that a registration may allow.

  enum class Sharing { kExclusive, kWithinPd };

  // With kWithinPd, it gives the one that another connection on that PD has, if that is the same.
  Result<std::shared_ptr<Registration>> Register(const std::shared_ptr<const Domain>& domain,
                                                 ByteRange range, int flags, Sharing sharing);

  void RevokeAll();

  // The Buffer is going. Only registrations that send from its own memory stay, until they have.
  void Release();

 private:
  friend class Registration;

  struct Key {
    const ibv_pd* pd;
    ByteRange range;
    int flags;
    Sharing sharing;

    auto operator<=>(const Key&) const = default;
  };
  using Registrations = std::multimap<Key, Registration*>;

  const std::span<std::byte> memory_;
  const int flags_;
  std::atomic<bool> released_ = false;

  std::mutex mutex_;  // Guards all below, and what a registration holds until it is revoked.
  std::shared_ptr<const void> storage_;
  Registrations live_;
};

// An MR over part of a buffer. Thread-safe.
class Registration : public std::enable_shared_from_this<Registration> {
 public:
  Registration(std::shared_ptr<BufferState> buffer, ByteRange range,
               std::shared_ptr<const Domain> domain, Owned<ibv_mr> region);
  ~Registration() { Revoke(); }

  ByteRange range() const { return range_; }
  std::uint32_t lkey() const { return lkey_; }
  std::uint32_t rkey() const { return rkey_; }

  bool revoked() const { return revoked_.load(std::memory_order_relaxed); }
  void Revoke();

  // Counts the sends and writes in flight that read through it.
  void AddSender() { ++senders_; }
  void RemoveSender();

 private:
  friend class BufferState;

  void RevokeLocked();

  const std::shared_ptr<BufferState> buffer_;
  const ByteRange range_;
  const std::uint32_t lkey_;
  const std::uint32_t rkey_;
  std::atomic<bool> revoked_ = false;
  std::atomic<int> senders_ = 0;

  BufferState::Registrations::iterator place_;
  std::shared_ptr<const void> storage_;
  std::shared_ptr<const Domain> domain_;
  Owned<ibv_mr> region_;
};

}  // namespace portcap
