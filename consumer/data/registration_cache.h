#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "portcap/consumer/data/registration_ref.h"
#include "portcap/consumer/exposure.h"

namespace portcap {

// No key is checked for an empty request, but some iWARP devices refuse a key of zero.
inline constexpr std::uint32_t kUnusedKey = 1;

// One connection's registrations. Those for its own requests allow the peer nothing, and so may
// cover more than is used. Those that allow the peer something cover exactly one slice.
class RegistrationCache {
 public:
  struct Policy {
    bool trusts_peer = false;      // Its PD is shared, and so is one registration of each buffer.
    bool sees_completions = true;  // Otherwise any registration may still be in use.
    bool has_atomics = false;
    bool trusts_windows = false;  // If the device has them.
  };

  // What a request does with its local memory.
  enum class Use {
    kSource,
    kSink,
    // That of a READ on a device that fills its sink as the peer's WRITE would. The peer learns the
    // key, so the registration is the request's alone, and must be dropped when that completes.
    kRemotelyWritableSink,
  };

  // A window that is yet to be bound, and the request that binds it.
  struct Window {
    Exposure exposure;
    ibv_send_wr bind;
  };

  RegistrationCache(std::shared_ptr<const Domain> domain, Policy policy)
      : domain_(std::move(domain)), policy_(policy) {}

  // For a slice that is not empty. The first is quick, and null unless it was used a moment ago.
  const RegistrationRef* FindRecent(Slice slice, Use use) const;
  Result<RegistrationRef> Find(Slice slice, Use use);

  static ibv_sge EntryOf(Slice slice, const RegistrationRef& registration) {
    return {slice.buffer_->memory().address + slice.offset_,
            static_cast<std::uint32_t>(slice.length_), registration->lkey()};
  }

  // Fails unless it is within its buffer, and that allows those ibv_access_flags.
  static Result<ByteRange> RangeOf(Slice slice, int flags = 0);

  // Its registration is kept, even when a larger one replaces it.
  Result<std::uint32_t> LastingKeyOf(Slice slice);

  // Now, and all of it. A remotely writable one is made only where it may stay.
  Result<void> RegisterAhead(const Buffer& buffer, bool remotely_writable);

  // Drops what requests have registered, but for that buffer. Those in flight keep theirs.
  void DropLocalExcept(Slice kept);

  Result<RemoteAddress> Expose(Slice memory);
  Result<Exposure> ExposeScoped(Slice memory, std::optional<Access> access);

  // The same by a memory window, which pins nothing and takes the same time at any size. Nothing
  // unless the device has windows, and this connection has registered the slice already.
  std::optional<Window> ExposeByWindow(Slice memory, std::optional<Access> access);

  bool has_exposed() const { return largest_exposure_ > 0; }
  std::size_t largest_exposure() const { return largest_exposure_; }

 private:
  using LocalKey = std::pair<const BufferState*, std::size_t>;        // With the first offset.
  using ExposedKey = std::tuple<const BufferState*, ByteRange, int>;  // With the flags.

  static RemoteAddress AddressOf(Slice slice, const Registration* registration);

  Result<int> FlagsToExpose(Slice memory, std::optional<Access> access) const;
  bool UsesWindows(const BufferState& buffer) const;
  const RegistrationRef* FindLocal(const BufferState& buffer, ByteRange used) const;
  Result<RegistrationRef> RemotelyWritableSink(Slice into);
  Result<RegistrationRef> RegisterLocal(BufferState& buffer, ByteRange used);
  Result<std::shared_ptr<Registration>> Open(BufferState& buffer, ByteRange range, int flags);
  std::size_t Absorb(const BufferState& buffer, ByteRange& range);
  void Evict(const BufferState& buffer);
  void Drop(const RegistrationRef& registration);
  void ForgetRevoked();

  std::shared_ptr<const Domain> domain_;
  Policy policy_;
  std::size_t largest_exposure_ = 0;
  std::size_t forget_at_ = 0;  // The count at which to look for those that were revoked.

  std::map<LocalKey, RegistrationRef> local_;  // Those of one buffer do not overlap.
  std::array<RegistrationRef, 4> recent_;      // Some of those, the latest to be looked up first.
  std::map<ExposedKey, std::shared_ptr<Registration>> exposed_;
  std::vector<std::shared_ptr<Registration>> kept_;  // Until revoked; they are never looked up.
};

inline const RegistrationRef* RegistrationCache::FindRecent(Slice slice, Use use) const {
  if (use == Use::kRemotelyWritableSink) return nullptr;
  for (const RegistrationRef& recent : recent_) {
    if (!recent) return nullptr;
    const ByteRange range = recent->range();
    if (&recent->buffer() != slice.buffer_ || slice.offset_ < range.begin ||
        slice.offset_ > range.end || slice.length_ > range.end - slice.offset_) {
      continue;
    }
    const bool allowed =
        use == Use::kSource || (slice.buffer_->flags() & IBV_ACCESS_LOCAL_WRITE) != 0;
    return allowed && !recent->revoked() ? &recent : nullptr;
  }
  return nullptr;
}

}  // namespace portcap
