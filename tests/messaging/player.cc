#include "player.h"

#include <fmt/core.h>

#include <cstring>
#include <stdexcept>

#include "portcap/base/testing.h"

namespace portcap::messaging {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxMoves = 14;
constexpr std::size_t kMaxSize = 128 << 10;
constexpr std::size_t kCounterSize = sizeof(std::uint64_t);
constexpr std::size_t kMemorySize = kCounterSize + kMaxMoves * kMaxSize;

// A notice is its move's index. No other message has that length.
constexpr std::size_t kNoticeSize = 1;

// What memory is filled with as soon as a transfer has completed.
constexpr int kPoison = 0xee;

ByteView Noise(std::size_t start = 0, std::size_t size = 2 * kMaxSize) {
  static const Bytes noise = [] {
    Rng rng(0);
    Bytes bytes(2 * kMaxSize);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(1 + rng.Below(200));
    return bytes;
  }();
  return ByteView(noise).subspan(start, size);
}

void Require(bool holds, std::string_view rule) {
  if (!holds) throw std::runtime_error(std::string(rule));
}

bool Same(ByteView a, ByteView b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

bool IsAll(ByteView bytes, int value) {
  return bytes[0] == static_cast<std::byte>(value) &&
         Same(bytes.subspan(1), bytes.first(bytes.size() - 1));
}

void Poison(std::span<std::byte> bytes) { std::memset(bytes.data(), kPoison, bytes.size()); }

}  // namespace

Player::Player(Messenger messenger, std::uint64_t seed)
    : messenger_(std::move(messenger)),
      local_(kMemorySize, Access::kRead),
      target_(kMemorySize, Access::kAtomic),
      source_(Buffer::BorrowReadOnly(Noise(), /*peer_may_read=*/true)) {
  Rng rng(seed);
  Duration at{};
  std::size_t place = kCounterSize;
  for (std::size_t count = rng.Below(kMaxMoves + 1); count > 0; --count) {
    using enum Kind;
    const Kind kind =
        rng.Pick(std::array{kSend, kSend, kSend, kStartSend, kWrite, kWrite, kRead, kFetchAdd});
    std::size_t size =
        8 + rng.Below(rng.Pick(std::array<std::size_t, 4>{100, 5000, kMaxSize / 2, kMaxSize}) - 8);
    if (kind == kFetchAdd) size = kCounterSize;
    if (kind <= kStartSend && rng.OneIn(10)) size = 0;
    at += rng.OneIn(3) ? rng.UpTo(10ms) : 0ms;
    moves_.push_back({kind, at, size, rng.Below(kMaxSize), place, 1 + rng.Below(3),
                      kind >= kWrite && rng.OneIn(2)});
    place += size;
  }
}

void Player::Abort() const {
  if (session_) session_->Abort();
}

std::uint64_t Player::rail_failures() const {
  std::uint64_t failures = 0;
  if (!session_) return failures;
  for (const RailStatus& rail : session_->status().rails) failures += rail.failures;
  return failures;
}

bool Player::Play(Duration now) {
  if (now < busy_until_) return false;
  bool acted = false;
  while (const std::optional<SessionEvent> event = Must(messenger_.PollEvent())) {
    OnEvent(*event);
    acted = true;
  }
  if (opened_ && !opened_at_) opened_at_ = now;
  for (; regions_ && !outcome_ && !waits_for_room_ && next_move_ < moves_.size(); ++next_move_) {
    Move& move = moves_[next_move_];
    if (now < opened_at_.value() + move.at) return true;
    const Result<void> made = Make(move, next_move_);
    if (!made) {
      // Either kWritable or kEnded has to follow.
      waits_for_room_ = true;
      return true;
    }
    if (move.kind != Kind::kSend) started_[next_move_] = &move;
    if (move.kind <= Kind::kStartSend) sent_.push_back(&move);
    acted = true;
  }
  return acted;
}

Result<void> Player::Make(Move& move, std::uint64_t tag) {
  const ByteView data = Noise(move.noise, move.size);
  if (move.kind == Kind::kSend) return session_.value().Send(data, 0s);
  if (move.kind == Kind::kStartSend || move.kind == Kind::kWrite) {
    std::copy_n(data.data(), data.size(), local_.bytes().subspan(move.place).data());
  }
  if (move.kind == Kind::kStartSend)
    return session_.value().StartSend(tag, local_.slice(move.place, move.size));
  const std::array notice{static_cast<std::byte>(tag)};
  return session_.value().StartTransfer(
      tag, BatchOf(move), move.has_notice ? std::optional<ByteView>(notice) : std::nullopt);
}

std::vector<Operation> Player::BatchOf(const Move& move) const {
  const auto [target, source] = regions_.value();
  if (move.kind == Kind::kFetchAdd)
    return {Operation::FetchAdd(local_.slice(move.place, move.size), target, 0, 1)};
  std::vector<Operation> batch;
  for (std::size_t part = 0; part < move.parts; ++part) {
    const std::size_t begin = move.size * part / move.parts;
    const Slice local =
        local_.slice(move.place + begin, move.size * (part + 1) / move.parts - begin);
    batch.push_back(move.kind == Kind::kWrite ? Operation::Write(local, target, move.place + begin)
                                              : Operation::Read(local, source, move.noise + begin));
  }
  return batch;
}

void Player::OnEvent(const SessionEvent& event) {
  using enum SessionEvent::Kind;
  Require(!outcome_, "no event follows the end");
  if (event.kind == kOpened) {
    Require(!std::exchange(opened_, true), "a session opens once");
    session_ = event.session;
    const Result<Region> target = session_->Expose(target_, Access::kAtomic);
    const Result<Region> source = session_->Expose(source_, Access::kRead);
    // They fail only if the session has ended, and kEnded then follows.
    if (target && source) std::ignore = session_->Send(BytesOf(std::array{*target, *source}), 0s);
  }
  if (event.kind == kMessage) OnMessage(event.message.bytes());
  if (event.kind == kPeerClosed) {
    Require(received_ == peer_->sent_.size(), "a close follows all messages");
    Close();
  }
  if (event.kind == kWritable) waits_for_room_ = false;
  if (event.kind == kCompleted) {
    const auto started = started_.extract(event.tag);
    Require(!started.empty(), "what was started completes once");
    OnCompleted(*started.mapped(), event.result);
  }
  if (event.kind == kEnded) {
    Require(started_.empty(), "all that was started completes before the end");
    outcome_ = event.result;
  }
}

void Player::OnMessage(ByteView bytes) {
  if (!regions_) {
    regions_ = Load<std::array<Region, 2>>(bytes);
  } else if (bytes.size() == kNoticeSize) {
    const auto index = std::to_integer<std::size_t>(bytes[0]);
    Require(index >= next_notice_ && peer_->moves_.at(index).has_notice,
            "notices come once and in order");
    next_notice_ = index + 1;
    ++notices_;
    const Move& move = peer_->moves_[index];
    const ByteView written = target_.bytes().subspan(move.place, move.size);
    Require(move.kind != Kind::kWrite || move.result || Same(written, Noise(move.noise, move.size)),
            "a notice follows its writes");
  } else {
    const Move& move = *peer_->sent_.at(received_++);
    Require(Same(bytes, Noise(move.noise, move.size)), "messages come once, whole and in order");
  }
}

void Player::OnCompleted(Move& move, const Result<void>& result) {
  move.result = result;
  const std::span<std::byte> local = local_.bytes().subspan(move.place, move.size);
  if (result && move.kind == Kind::kWrite) {
    const std::span<std::byte> written = peer_->target_.bytes().subspan(move.place, move.size);
    Require(Same(written, local), "a write that has completed is in place");
    Poison(written);
  }
  if (result && move.kind == Kind::kRead)
    Require(Same(local, Noise(move.noise, move.size)), "a read is whole");
  if (result && move.kind == Kind::kFetchAdd) {
    Require(Load<std::uint64_t>(local) == additions_++, "an atomic is carried out once");
  }
  Poison(local);
}

void Player::CheckWrite(const Move& move) const {
  const ByteView written = peer_->target_.bytes().subspan(move.place, move.size);
  if (move.result && *move.result) {
    Require(IsAll(written, kPoison), "no write lands after its transfer has completed");
  } else if (!move.result || move.result->error().code != ErrorCode::kUnconfirmed) {
    Require(IsAll(written, 0), "a write that is not in doubt has changed nothing");
  }
}

void Player::CheckAtEnd() const {
  if (!session_) return;
  std::uint64_t additions_in_doubt = 0;
  std::uint64_t notices = 0;
  for (const Move& move : moves_) {
    const bool failed = move.result && !*move.result;
    if (move.kind == Kind::kWrite) CheckWrite(move);
    if (move.result && move.size > 0) {
      Require(IsAll(local_.bytes().subspan(move.place, move.size), kPoison),
              "memory is left alone after its completion");
    }
    if (failed && move.kind == Kind::kFetchAdd &&
        move.result->error().code == ErrorCode::kUnconfirmed)
      ++additions_in_doubt;
    if (move.result && !failed && move.has_notice) ++notices;
    Require(!failed || !outcome_.value(), "a transfer fails only with its session");
  }
  const auto counter = Load<std::uint64_t>(peer_->target_.bytes());
  Require(counter >= additions_ && counter - additions_ <= additions_in_doubt,
          "each atomic counts once");

  const SessionStatus status = session_->status();
  const std::uint64_t at_peer = (peer_->regions_ ? 1 : 0) + peer_->received_ + peer_->notices_;
  Require(status.messages_arrived <= at_peer && at_peer <= status.messages_departed,
          fmt::format("{} messages are at the peer, where {} to {} were said to be", at_peer,
                      status.messages_arrived, status.messages_departed));
  Require(!outcome_.value() || at_peer == 1 + sent_.size() + notices,
          "an orderly close delivers everything");
}

}  // namespace portcap::messaging
