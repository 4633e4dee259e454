#include "portcap/fabric/verbs/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

namespace portcap::fabric::verbs {
namespace {

std::uintptr_t AddressOf(Memory memory) { return reinterpret_cast<std::uintptr_t>(memory.data()); }

bool Overlap(const UnmapLog::Change& change, Memory memory) {
  return change.start < AddressOf(memory) + memory.size() && AddressOf(memory) < change.end;
}

// It moves once in each tick of the kernel, and is read without a system call.
std::int64_t CoarseTime() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return (std::int64_t{now.tv_sec} * std::nano::den) + now.tv_nsec;
}

}  // namespace

std::size_t PageSize() {
  static const auto size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

std::uint64_t SizeInPages(Memory memory) {
  if (memory.empty()) return 0;
  const std::uint64_t size = (AddressOf(memory) % PageSize()) + memory.size();
  return (size + PageSize() - 1) / PageSize() * PageSize();
}

// Kernels before 5.14 can tell only whether pages are mapped, and not whether they are protected.
bool IsUsable(Memory memory, unsigned access) {
  static const bool can_populate = madvise(nullptr, 0, MADV_POPULATE_READ) == 0;
  if (memory.empty()) return true;
  std::byte* const start = memory.data() - (AddressOf(memory) % PageSize());
  if (!can_populate) return msync(start, SizeInPages(memory), MS_ASYNC) == 0;
  const bool writes = HasAny(access, IBV_ACCESS_LOCAL_WRITE | kRemoteChanges);
  return madvise(start, SizeInPages(memory), writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) ==
         0;
}

// The log misses raw system calls, so the kernel is still asked at the first touch in each tick.
bool RegisteredPages::Allow(Memory piece, unsigned access) {
  if (log_ == nullptr) return IsUsable(piece, access);
  if (piece.empty()) return true;
  if (WereUnmapped(piece)) return false;
  const std::int64_t now = CoarseTime();
  if (!disturbed_ && now == asked_at_) return true;
  const bool usable = IsUsable(piece, access);
  asked_at_ = now;
  disturbed_ = disturbed_ || !usable;
  return usable;
}

bool RegisteredPages::WereUnmapped(Memory piece) {
  if (log_ == nullptr) return false;
  CatchUp();
  return std::ranges::any_of(unmapped_, [&](const auto& change) { return Overlap(change, piece); });
}

void RegisteredPages::CatchUp() {
  constexpr std::size_t kMaxRemembered = 256;
  const std::uint64_t end = log_->next();
  if (end - next_change_ > UnmapLog::kCapacity) {
    next_change_ = end - UnmapLog::kCapacity;
    disturbed_ = true;
  }
  // A change that another thread is still making is looked at again next time.
  std::optional<std::uint64_t> unfinished;
  for (; next_change_ != end; ++next_change_) {
    const std::optional<UnmapLog::Change> change = log_->At(next_change_);
    if (!change && !unfinished) unfinished = next_change_;
    if (!change || !Overlap(*change, region_)) continue;
    disturbed_ = true;
    const bool is_new = std::ranges::none_of(unmapped_, [&](const UnmapLog::Change& known) {
      return known.start <= change->start && change->end <= known.end;
    });
    if (change->unmapped && is_new && unmapped_.size() < kMaxRemembered)
      unmapped_.push_back(*change);
  }
  next_change_ = unfinished.value_or(end);
}

}  // namespace portcap::fabric::verbs
