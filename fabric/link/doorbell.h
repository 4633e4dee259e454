#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "portcap/base/clock.h"
#include "portcap/fabric/link/route.h"

namespace portcap::fabric::link {

inline constexpr std::size_t kCacheLine = 64;

// These work across processes. A wait ends early if the word is not `expected`, or for no reason.
void FutexWait(const std::atomic<std::uint32_t>& word, std::uint32_t expected, Duration timeout);
void FutexWake(std::atomic<std::uint32_t>& word);

// Tells a process which of its rings to look at, and wakes its thread. Any process may use it, and
// may be stopped or killed at any point of a call without holding up another. All zeros is valid.
class alignas(kCacheLine) Doorbell {
 public:
  // How soon the program itself will look, so that the thread need not be woken.
  enum class Attention : std::uint32_t { kNone, kBetweenPolls, kPolling };

  void Mark(MemberId sender) { marks_[sender / 64] |= BitOf(sender); }
  void Unmark(MemberId sender) { marks_[sender / 64] &= ~BitOf(sender); }
  bool IsMarked() const;

  // Clears each mark, and then calls `visit` with its sender.
  template <typename Visit>
  void TakeMarks(const Visit& visit) {
    for (std::size_t word = 0; word < marks_.size(); ++word) {
      if (marks_[word] == 0) continue;
      for (std::uint64_t bits = marks_[word].exchange(0); bits != 0; bits &= bits - 1) {
        visit(static_cast<MemberId>(word * 64 + static_cast<unsigned>(std::countr_zero(bits))));
      }
    }
  }

  // `woken` is the caller's own note, which saves it from ending the same sleep twice.
  void Wake(std::uint32_t& woken);
  void Wake();

  // For the thread. A Wake that follows StartSleep ends the sleep, even if it has yet to begin.
  std::uint32_t StartSleep();
  void Sleep(std::uint32_t ticket, Duration timeout);

  void Reset();

  std::atomic<Attention> attention = Attention::kNone;
  std::atomic<std::uint32_t> wants_room = 0;  // Receivers are to tell it when they have made some.

 private:
  static std::uint64_t BitOf(MemberId sender) { return std::uint64_t{1} << (sender % 64); }

  std::atomic<std::uint32_t> sleeps_ = 0;  // Odd while the thread sleeps.
  std::atomic<std::uint32_t> wakeups_ = 0;
  alignas(kCacheLine) std::array<std::atomic<std::uint64_t>, kMaxMembers / 64> marks_{};
};

}  // namespace portcap::fabric::link
