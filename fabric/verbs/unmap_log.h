#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace portcap::fabric::verbs {

// The latest changes that a program has made to its address space. Thread-safe. It takes no lock
// and allocates nothing, so it may be written from within munmap or free.
class UnmapLog {
 public:
  static constexpr std::uint64_t kCapacity = 1 << 14;

  struct Change {
    std::uintptr_t start = 0;
    std::uintptr_t end = 0;
    bool unmapped = false;  // Otherwise only the protection has changed.
  };

  // Start comes before the change, so that it cannot seem later than a registration that follows.
  std::uint64_t Start() { return next_++; }

  void Finish(std::uint64_t number, const Change& change) {
    Entry& entry = entries_[number % kCapacity];
    entry.stamp = 0;
    entry.start = change.start;
    entry.end = change.end;
    entry.unmapped = change.unmapped;
    entry.stamp = number + 1;
  }

  std::uint64_t next() const { return next_; }

  // Empty if it is not finished, or has been overwritten.
  std::optional<Change> At(std::uint64_t number) const {
    const Entry& entry = entries_[number % kCapacity];
    if (entry.stamp != number + 1) return std::nullopt;
    const Change change{entry.start, entry.end, entry.unmapped};
    return entry.stamp == number + 1 ? std::optional(change) : std::nullopt;
  }

 private:
  struct Entry {
    std::atomic<std::uint64_t> stamp;
    std::atomic<std::uintptr_t> start;
    std::atomic<std::uintptr_t> end;
    std::atomic<bool> unmapped;
  };

  std::atomic<std::uint64_t> next_ = 0;
  std::array<Entry, kCapacity> entries_{};
};

}  // namespace portcap::fabric::verbs
