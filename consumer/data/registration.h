#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "portcap/consumer/buffer.h"
#include "portcap/provider/domain.h"

// Connections own registrations, and a buffer knows those over its memory. Whichever goes first, on
// whichever thread, the MR goes with it.
namespace portcap {

class Registration;

// The ibv_access_flags of memory that this side may write, and the peer use in that way.
int WritableFlags(Access access);

inline constexpr int kRemoteFlags =
    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

// Bytes of a buffer, by offset.
struct ByteRange {
  std::size_t begin = 0;
  std::size_t end = 0;

  std::size_t size() const { return end - begin; }
  bool Contains(ByteRange other) const { return begin <= other.begin && other.end <= end; }
  auto operator<=>(const ByteRange&) const = default;
};

// Where a buffer's memory is.
struct BufferMemory {
  static BufferMemory Of(std::span<std::byte> bytes) {
    return {bytes, reinterpret_cast<std::uintptr_t>(bytes.data()), bytes.size()};
  }

  std::span<std::byte> bytes;  // Empty for a dma-buf.
  std::uint64_t address = 0;   // Of the first byte, as requests give it.
  std::size_t size = 0;
  std::optional<int> dmabuf;
  ibv_mr* region = nullptr;      // The caller's own.
  bool registers_whole = false;  // Otherwise a connection registers only what it uses.
};

// What a Buffer shares with its registrations. Thread-safe.
class BufferState : public std::enable_shared_from_this<BufferState> {
 public:
  // `storage` owns the memory, unless that is borrowed.
  BufferState(const BufferMemory& memory, int flags, std::shared_ptr<const void> storage = {})
      : memory_(memory), flags_(flags), storage_(std::move(storage)) {}

  static std::shared_ptr<BufferState> Allocate(std::size_t size, Access access,
                                               bool registers_whole = false);

  const BufferMemory& memory() const { return memory_; }
  int flags() const { return flags_; }  // The most that a registration may allow.

  enum class Sharing { kExclusive, kWithinPd };

  // With kWithinPd, it gives the one that another connection on that PD has, if that is the same.
  Result<std::shared_ptr<Registration>> Register(const std::shared_ptr<const Domain>& domain,
                                                 ByteRange range, int flags, Sharing sharing);

  // A memory window that is yet to be bound to that range of `region`.
  Result<std::shared_ptr<Registration>> AddWindow(const std::shared_ptr<const Domain>& domain,
                                                  std::shared_ptr<Registration> region,
                                                  ByteRange range);

  // Puts off Release, if the memory is the buffer's own. It must not outlive this state.
  struct EndRetention {
    void operator()(BufferState* buffer) const;
  };
  using Retention = std::unique_ptr<BufferState, EndRetention>;
  Retention Retain();

  // Runs `use` unless the Buffer has gone, and keeps it from going meanwhile.
  template <typename Use>
  bool WhileAlive(const Use& use) {
    const std::scoped_lock lock(mutex_);
    if (!released_) use();
    return !released_;
  }

  void RevokeAll();

  // The Buffer is going. Only registrations that send from its own memory stay, until they have.
  void Release();

 private:
  friend class Registration;

  struct Key {
    bool is_region;  // Windows come first, since a region with a window cannot be deregistered.
    const ibv_pd* pd;
    ByteRange range;
    int flags;
    Sharing sharing;

    auto operator<=>(const Key&) const = default;
  };
  using Registrations = std::multimap<Key, Registration*>;

  void ReleaseLocked();
  Result<Owned<ibv_mr>> RegisterRange(const Domain& domain, ByteRange range, int flags) const;
  template <typename... Arguments>
  std::shared_ptr<Registration> Enter(const Key& key, Arguments&&... arguments);

  const BufferMemory memory_;
  const int flags_;
  std::atomic<bool> released_ = false;

  std::mutex mutex_;  // Guards all below, and what a registration holds until it is revoked.
  std::shared_ptr<const void> storage_;
  Registrations live_;
  int retentions_ = 0;
  bool release_is_due_ = false;
};

Error BufferHasGone();

// An MR, or a memory window, over part of a buffer. Thread-safe.
class Registration : public std::enable_shared_from_this<Registration> {
 public:
  Registration(std::shared_ptr<BufferState> buffer, ByteRange range,
               std::shared_ptr<const Domain> domain, Owned<ibv_mr> region);
  Registration(std::shared_ptr<BufferState> buffer, ByteRange range,
               std::shared_ptr<const Domain> domain, Owned<ibv_mw> window,
               std::shared_ptr<Registration> parent);
  ~Registration() { Revoke(); }

  // For a window: the request that binds it, and makes rkey() valid.
  ibv_send_wr BindRequest(int flags) const;

  const BufferState& buffer() const { return *buffer_; }
  ByteRange range() const { return range_; }
  std::uint32_t lkey() const { return lkey_; }
  std::uint32_t rkey() const { return rkey_; }

  bool revoked() const { return revoked_.load(std::memory_order_relaxed); }
  void Revoke();

  // Counts the connections whose sends and writes in flight read through it.
  void AddSender() { ++senders_; }
  void RemoveSender();

 private:
  friend class BufferState;

  void RevokeLocked();

  const std::shared_ptr<BufferState> buffer_;
  const ByteRange range_;
  const std::uint32_t lkey_;
  const std::uint32_t rkey_;
  const std::shared_ptr<Registration> parent_;  // The region of a window.
  std::atomic<bool> revoked_ = false;
  std::atomic<int> senders_ = 0;

  BufferState::Registrations::iterator place_;
  std::shared_ptr<const void> storage_;
  std::shared_ptr<const Domain> domain_;
  Owned<ibv_mr> region_{nullptr, nullptr};
  Owned<ibv_mw> window_{nullptr, nullptr};
};

}  // namespace portcap
