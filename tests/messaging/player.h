#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "portcap/base/rng.h"
#include "portcap/consumer/messenger.h"

namespace portcap::messaging {

// One end of a session in a seeded run. It sends messages and starts transfers at random, and
// checks what it gets against its peer's plan and memory. A rule that is broken throws.
class Player {
 public:
  Player(Messenger messenger, std::uint64_t seed);

  void Connect(std::string_view peer) { session_ = messenger_.StartConnect(peer); }
  void SetPeer(Player& peer) { peer_ = &peer; }

  // Takes its events, and then does what is due. It does nothing while its program is busy.
  bool Play(Duration now);
  void StayBusyUntil(Duration time) { busy_until_ = time; }

  bool opened() const { return opened_; }
  bool has_played_all() const { return next_move_ == moves_.size() && started_.empty(); }
  void Close() const { session_.value().Shutdown(); }
  void Abort() const;
  const std::optional<Result<void>>& outcome() const { return outcome_; }
  std::uint64_t rail_failures() const;

  // Once both ends have ended, and all that was delayed has arrived.
  void CheckAtEnd() const;

 private:
  enum class Kind { kSend, kStartSend, kWrite, kRead, kFetchAdd };

  struct Move {
    Kind kind;
    Duration at;       // From the opening of the session.
    std::size_t size;  // Its data is the noise from `noise` on.
    std::size_t noise;
    std::size_t place;  // In this side's local memory, and for a write in the peer's target.
    std::size_t parts;  // Operations of a transfer.
    bool has_notice;
    std::optional<Result<void>> result{};
  };

  void OnEvent(const SessionEvent& event);
  void OnMessage(ByteView bytes);
  void OnCompleted(Move& move, const Result<void>& result);
  Result<void> Make(Move& move, std::uint64_t tag);
  std::vector<Operation> BatchOf(const Move& move) const;
  void CheckWrite(const Move& move) const;

  Messenger messenger_;
  std::vector<Move> moves_;
  const Buffer local_;
  const Buffer target_;  // A counter, and then what the peer writes.
  const Buffer source_;  // Noise that the peer reads.
  std::optional<Session> session_;
  Player* peer_ = nullptr;

  std::optional<std::array<Region, 2>> regions_;  // The peer's target and source.
  std::optional<Duration> opened_at_;
  Duration busy_until_{};
  bool opened_ = false;
  bool waits_for_room_ = false;
  std::size_t next_move_ = 0;
  std::map<std::uint64_t, Move*> started_;
  std::vector<const Move*> sent_;  // Messages, apart from the first and from notices.
  std::size_t received_ = 0;       // The same, of the peer's.
  std::size_t next_notice_ = 0;    // The peer's earliest move whose notice may come.
  std::size_t notices_ = 0;
  std::uint64_t additions_ = 0;
  std::optional<Result<void>> outcome_;
};

}  // namespace portcap::messaging
