#pragma once

#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

#include "portcap/consumer/data/registration.h"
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
  };

  // What a request needs. The registration is null for an empty one.
  struct Entry {
    ibv_sge sge{};
    std::shared_ptr<Registration> registration;
  };

  RegistrationCache(std::shared_ptr<const Domain> domain, Policy policy)
      : domain_(std::move(domain)), policy_(policy) {}

  // Each of these is for a slice that is no longer than a message.
  Result<Entry> Source(Slice from) { return Local(from, 0); }
  Result<Entry> Sink(Slice into) { return Local(into, IBV_ACCESS_LOCAL_WRITE); }

  // For a READ on a device that fills its sink as the peer's WRITE would. The peer learns the key,
  // so the registration is the request's alone, and must be dropped when that completes.
  Result<Entry> RemotelyWritableSink(Slice into);

  // Now, and all of it. A remotely writable one is made only where it may stay.
  Result<void> RegisterAhead(const Buffer& buffer, bool remotely_writable);

  Result<RemoteAddress> Expose(Slice memory);
  Result<Exposure> ExposeScoped(Slice memory, std::optional<Access> access);
  bool has_exposed() const { return largest_exposure_ > 0; }
  std::size_t largest_exposure() const { return largest_exposure_; }

 private:
  using LocalKey = std::pair<const BufferState*, std::size_t>;        // With the first offset.
  using ExposedKey = std::tuple<const BufferState*, ByteRange, int>;  // With the flags.

  static Result<ByteRange> RangeOf(Slice slice);
  static Result<void> CheckAllows(Slice slice, int flags);
  static Result<int> FlagsToExpose(Slice memory, std::optional<Access> access);
  static Entry EntryOf(Slice slice, std::shared_ptr<Registration> registration);
  static RemoteAddress AddressOf(Slice slice, const Registration* registration);

  Result<Entry> Local(Slice slice, int flags);
  Result<std::shared_ptr<Registration>> RegisterLocal(BufferState& buffer, ByteRange used);
  Result<std::shared_ptr<Registration>> Open(BufferState& buffer, ByteRange range, int flags);
  std::size_t Absorb(const BufferState& buffer, ByteRange& range);
  void Evict(const BufferState& buffer);
  void Drop(std::shared_ptr<Registration> registration);
  void ForgetRevoked();

  std::shared_ptr<const Domain> domain_;
  Policy policy_;
  std::size_t largest_exposure_ = 0;
  std::size_t forget_at_ = 0;  // The count at which to look for those that were revoked.

  std::map<LocalKey, std::shared_ptr<Registration>> local_;  // Those of one buffer do not overlap.
  std::map<ExposedKey, std::shared_ptr<Registration>> exposed_;
  std::vector<std::shared_ptr<Registration>> kept_;  // Until revoked; they are never looked up.
};

}  // namespace portcap
