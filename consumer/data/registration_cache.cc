#include "portcap/consumer/data/registration_cache.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/provider/registrable_memory.h"

namespace portcap {
namespace {

using Sharing = BufferState::Sharing;

// Of one buffer. A device has a limited number of MRs for all its connections.
constexpr std::ptrdiff_t kMaxScatteredRegions = 1024;

Error Misused(std::string cause, std::string remedy) {
  return {ErrorCode::kInvalidArgument, std::move(cause), std::move(remedy)};
}

// A device pins whole pages, so the rest of them costs nothing.
ByteRange ToPages(const BufferState& buffer, ByteRange range) {
  const std::uint64_t start = buffer.memory().address;
  const std::size_t before = (start + range.begin) % PageSize();
  const std::size_t after = PageSize() - 1 - (start + range.end - 1) % PageSize();
  return {range.begin - std::min(before, range.begin),
          std::min(range.end + after, buffer.memory().size)};
}

Result<void> CheckAllows(const BufferState& buffer, int flags) {
  const int lacking = flags & ~buffer.flags();
  if (lacking == 0) return {};
  if ((lacking & kRemoteFlags) == 0) {
    return Misused("a read-only buffer cannot be filled", "use one that can be written");
  }
  return Misused(fmt::format("the buffer does not allow the peer to {} it",
                             (lacking & IBV_ACCESS_REMOTE_WRITE) != 0  ? "write"
                             : (lacking & IBV_ACCESS_REMOTE_READ) != 0 ? "read"
                                                                       : "use atomics on"),
                 "make it with an Access that does");
}

}  // namespace

Result<ByteRange> RegistrationCache::RangeOf(Slice slice, int flags) {
  const std::size_t size = slice.buffer_ != nullptr ? slice.buffer_->memory().size : 0;
  if (size == 0 || slice.offset_ > size || slice.length_ > size - slice.offset_) {
    return Misused(fmt::format("{} bytes at offset {} are not within a buffer of {}", slice.length_,
                               slice.offset_, size),
                   "take a smaller slice, or a larger buffer");
  }
  PORTCAP_TRY(CheckAllows(*slice.buffer_, flags));
  return ByteRange{slice.offset_, slice.offset_ + slice.length_};
}

RemoteAddress RegistrationCache::AddressOf(Slice slice, const Registration* registration) {
  return {slice.buffer_->memory().address + slice.offset_,
          registration != nullptr ? registration->rkey() : kUnusedKey};
}

const RegistrationRef* RegistrationCache::FindLocal(const BufferState& buffer,
                                                    ByteRange used) const {
  auto found = local_.upper_bound({&buffer, used.begin});
  if (found == local_.begin()) return nullptr;
  const auto& [key, registration] = *--found;
  const bool serves =
      key.first == &buffer && registration->range().Contains(used) && !registration->revoked();
  return serves ? &registration : nullptr;
}

Result<RegistrationRef> RegistrationCache::Find(Slice slice, Use use) {
  const ByteRange used =
      PORTCAP_TRY(RangeOf(slice, use == Use::kSource ? 0 : IBV_ACCESS_LOCAL_WRITE));
  // The caller has chosen the access of its own region.
  if (use == Use::kRemotelyWritableSink && slice.buffer_->memory().region == nullptr) {
    return RemotelyWritableSink(slice);
  }
  const RegistrationRef* found = FindLocal(*slice.buffer_, used);
  RegistrationRef local =
      found != nullptr ? *found : PORTCAP_TRY(RegisterLocal(*slice.buffer_, used));
  std::shift_right(recent_.begin(), recent_.end(), 1);
  return recent_.front() = std::move(local);
}

bool RegistrationCache::UsesWindows(const BufferState& buffer) const {
  // Linux pins the pages of a region that windows may be bound to as writable.
  const bool suits = (buffer.flags() & IBV_ACCESS_LOCAL_WRITE) != 0 &&
                     (buffer.flags() & kRemoteFlags) != 0 && !buffer.memory().dmabuf;
  return suits && policy_.trusts_windows &&
         (domain_->attributes().device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B) != 0;
}

Result<RegistrationRef> RegistrationCache::RegisterLocal(BufferState& buffer, ByteRange used) {
  recent_ = {};
  ForgetRevoked();
  Evict(buffer);
  const std::size_t size = buffer.memory().size;
  const ByteRange pages = ToPages(buffer, used);
  ByteRange wanted =
      policy_.trusts_peer || buffer.memory().registers_whole ? ByteRange{0, size} : pages;

  // A region that is outgrown is replaced by one of twice its size. So a program that works its way
  // through a buffer registers a few times, and never more than twice what it has used.
  const std::size_t doubled = 2 * Absorb(buffer, wanted);
  if (const std::size_t more = doubled - std::min(doubled, wanted.size()); more > 0) {
    if (wanted.end == pages.end) {
      wanted.end += std::min(more, size - wanted.end);
    } else {
      wanted.begin -= std::min(more, wanted.begin);
    }
    Absorb(buffer, wanted);
  }

  const int flags =
      (buffer.flags() & ~kRemoteFlags) | (UsesWindows(buffer) ? IBV_ACCESS_MW_BIND : 0);
  auto made = buffer.Register(domain_, wanted, flags, Sharing::kWithinPd);
  // The rest may be unmapped, or beyond the limit on locked memory.
  if (!made && wanted != pages) made = buffer.Register(domain_, pages, flags, Sharing::kWithinPd);
  const RegistrationRef local(PORTCAP_TRY(std::move(made)));
  return local_[{&buffer, local->range().begin}] = local;
}

// Drops the regions that overlap or adjoin `range`, and widens it over them. Gives the size of the
// largest.
std::size_t RegistrationCache::Absorb(const BufferState& buffer, ByteRange& range) {
  std::size_t largest = 0;
  for (auto after = local_.upper_bound({&buffer, range.end}); after != local_.begin();) {
    const auto last = std::prev(after);
    const ByteRange old = last->second->range();
    if (last->first.first != &buffer || old.end < range.begin) break;
    if (!last->second->revoked()) {
      range = {std::min(range.begin, old.begin), std::max(range.end, old.end)};
      largest = std::max(largest, old.size());
    }
    Drop(local_.extract(last).mapped());
  }
  return largest;
}

void RegistrationCache::Evict(const BufferState& buffer) {
  if (!policy_.sees_completions || std::ssize(local_) < kMaxScatteredRegions) return;
  const auto first = local_.lower_bound({&buffer, 0});
  const auto last = local_.upper_bound({&buffer, SIZE_MAX});
  if (std::distance(first, last) >= kMaxScatteredRegions) local_.erase(first, last);
}

void RegistrationCache::DropLocalExcept(Slice kept) {
  if (!policy_.sees_completions) return;
  recent_ = {};
  std::erase_if(local_, [&](const auto& entry) { return entry.first.first != kept.buffer_; });
}

// A request that is in flight has its own hold on it.
void RegistrationCache::Drop(const RegistrationRef& registration) {
  if (!policy_.sees_completions) kept_.push_back(registration.shared());
}

void RegistrationCache::ForgetRevoked() {
  const auto count = [this] { return local_.size() + exposed_.size() + kept_.size(); };
  if (count() < forget_at_) return;
  std::erase_if(local_, [](const auto& entry) { return entry.second->revoked(); });
  std::erase_if(exposed_, [](const auto& entry) { return entry.second->revoked(); });
  std::erase_if(kept_, [](const auto& registration) { return registration->revoked(); });
  forget_at_ = 2 * count();
}

Result<RegistrationRef> RegistrationCache::RemotelyWritableSink(Slice into) {
  constexpr int kFlags = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  ByteRange range{into.offset_, into.offset_ + into.length_};
  BufferState& buffer = *into.buffer_;
  if (policy_.trusts_peer) {
    range = {0, buffer.memory().size};
  } else if (policy_.sees_completions) {
    return RegistrationRef(
        PORTCAP_TRY(buffer.Register(domain_, range, kFlags, Sharing::kExclusive)));
  } else if (!CheckAllows(buffer, kFlags)) {
    return Misused(
        "on iWARP a READ opens its sink to the peer, and with your own CQ the library cannot tell "
        "when to close it again",
        "make the buffer with Access::kWrite, or set share_protection_domain");
  }
  return RegistrationRef(PORTCAP_TRY(Open(buffer, range, kFlags)));
}

Result<void> RegistrationCache::RegisterAhead(const Buffer& buffer, bool remotely_writable) {
  PORTCAP_TRY(Find(buffer, remotely_writable && policy_.trusts_peer ? Use::kRemotelyWritableSink
                                                                    : Use::kSource));
  return {};
}

Result<std::uint32_t> RegistrationCache::LastingKeyOf(Slice slice) {
  if (slice.length_ == 0) return kUnusedKey;
  const RegistrationRef local = PORTCAP_TRY(Find(slice, Use::kSource));
  if (std::ranges::count(kept_, local.shared()) == 0) kept_.push_back(local.shared());
  return local->lkey();
}

// For as long as the connection lasts.
Result<std::shared_ptr<Registration>> RegistrationCache::Open(BufferState& buffer, ByteRange range,
                                                              int flags) {
  const auto found = exposed_.find({&buffer, range, flags});
  if (found != exposed_.end() && !found->second->revoked()) return found->second;
  ForgetRevoked();
  auto made = PORTCAP_TRY(buffer.Register(domain_, range, flags, Sharing::kWithinPd));
  return exposed_[{&buffer, range, flags}] = std::move(made);
}

Result<RemoteAddress> RegistrationCache::Expose(Slice memory) {
  const ByteRange range = PORTCAP_TRY(RangeOf(memory));
  const int flags = PORTCAP_TRY(FlagsToExpose(memory, std::nullopt));
  if (range.size() == 0) return AddressOf(memory, nullptr);
  largest_exposure_ = std::max(largest_exposure_, range.size());
  return AddressOf(memory, PORTCAP_TRY(Open(*memory.buffer_, range, flags)).get());
}

Result<Exposure> RegistrationCache::ExposeScoped(Slice memory, std::optional<Access> access) {
  const ByteRange range = PORTCAP_TRY(RangeOf(memory));
  const int flags = PORTCAP_TRY(FlagsToExpose(memory, access));
  if (range.size() == 0) return Exposure({AddressOf(memory, nullptr), 0}, {});
  largest_exposure_ = std::max(largest_exposure_, range.size());
  ForgetRevoked();
  const std::shared_ptr<Registration>& made = kept_.emplace_back(
      PORTCAP_TRY(memory.buffer_->Register(domain_, range, flags, Sharing::kExclusive)));
  return Exposure({AddressOf(memory, made.get()), range.size()}, made);
}

std::optional<RegistrationCache::Window> RegistrationCache::ExposeByWindow(
    Slice memory, std::optional<Access> access) {
  const Result<ByteRange> range = RangeOf(memory);
  if (!range || range->size() == 0) return std::nullopt;
  const RegistrationRef* region = FindLocal(*memory.buffer_, *range);
  const Result<int> flags = FlagsToExpose(memory, access);
  if (region == nullptr || !flags || !UsesWindows(*memory.buffer_)) return std::nullopt;
  const auto window = memory.buffer_->AddWindow(domain_, region->shared(), *range);
  if (!window) return std::nullopt;
  largest_exposure_ = std::max(largest_exposure_, range->size());
  ForgetRevoked();
  kept_.push_back(*window);
  return Window{Exposure({AddressOf(memory, window->get()), range->size()}, *window),
                (*window)->BindRequest(*flags)};
}

Result<int> RegistrationCache::FlagsToExpose(Slice memory, std::optional<Access> access) const {
  if (memory.buffer_->memory().region != nullptr) {
    return Misused("a buffer over the caller's own MR cannot be exposed",
                   "give the peer a RemoteAddress with that MR's rkey");
  }
  int flags = memory.buffer_->flags();
  if (access) {
    const int remote = WritableFlags(*access) & kRemoteFlags;
    PORTCAP_TRY(CheckAllows(*memory.buffer_, remote));
    flags = (flags & ~kRemoteFlags) | remote;
  }
  if (!policy_.has_atomics) flags &= ~IBV_ACCESS_REMOTE_ATOMIC;
  if ((flags & kRemoteFlags) != 0) return flags;
  return access ? Misused("Access::kNone allows the peer nothing", "give one such as kRead")
                : Misused("the buffer allows the peer nothing",
                          "make it with an Access such as kRead");
}

}  // namespace portcap
