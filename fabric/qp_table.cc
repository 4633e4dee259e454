#include "portcap/fabric/qp_table.h"

#include <fmt/format.h>

#include <cerrno>
#include <functional>
#include <utility>

#include "portcap/base/errno_error.h"

namespace portcap::fabric {
namespace {

using iwarp::ReadDepths;
using iwarp::Stream;
using enum QpState;

// Where an owner's move leads. Empty if it is refused.
std::optional<QpState> AfterIbMove(QpState from, QpState to) {
  const auto only_if = [to](bool legal) { return legal ? std::optional(to) : std::nullopt; };
  switch (to) {
    case kReset:
      return to;
    case kInit:
      return only_if(from == kReset || from == kInit);
    case kRtr:
      return only_if(from == kInit);
    case kRts:
      return only_if(from == kRtr || from == kRts || from == kSqd || from == kSqe);
    case kSqd:
      return only_if(from == kRts || from == kSqd);
    case kSqe:
      break;  // Only a failed send leads there.
    case kError:
      return only_if(from != kReset);
  }
  return std::nullopt;
}

std::optional<QpState> AfterIwarpMove(QpState from, QpState to) {
  if (to == kError) return to;
  if (from == kInit && to == kRts) return std::nullopt;
  if (from == kRts && (to == kSqd || to == kSqe)) return to;
  if (from == kSqd && (to == kReset || to == kInit)) return kInit;
  return from;
}

}  // namespace

// One QP. It keeps its number for as long as it lives.
class QpTable::Entry {
 public:
  Entry(std::shared_ptr<Entries> entries, std::uint32_t number, bool iwarp, Watcher on_moved,
        Taker on_handover)
      : entries_(std::move(entries)),
        number_(number),
        iwarp_(iwarp),
        state_(iwarp ? kInit : kReset),
        on_moved_(std::move(on_moved)),
        on_handover_(std::move(on_handover)) {}
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() { entries_->erase(number_); }

  bool iwarp() const { return iwarp_; }
  QpState state() const { return state_; }
  Stream* stream() const { return on_stop_.expired() ? nullptr : stream_; }

  Result<void> Start(Stream& stream, ReadDepths depths,
                     std::weak_ptr<std::function<void()>> on_stop) {
    if (state_ != kInit) {
      return ErrnoError(
          EINVAL, fmt::format("QP {} is in state {}, and only an idle one can connect", number_,
                              NameOf(state_)));
    }
    state_ = kRts;
    depths_ = depths;
    stream_ = &stream;
    on_stop_ = std::move(on_stop);
    TellOwner();
    return {};
  }

  void TellOwner() const {
    if (on_moved_) on_moved_(number_, state_, depths_);
  }

  void HandOver(const iwarp::Handover& handover, ByteView unread) const {
    if (on_handover_) on_handover_(number_, handover, unread);
  }

  void Destroy() {
    on_moved_ = nullptr;
    on_handover_ = nullptr;
    Enter(kError);
  }

  void Enter(QpState state) {
    state_ = state;
    if (state == kRts) return;
    if (const auto on_stop = std::exchange(on_stop_, {}).lock()) (*on_stop)();
  }

 private:
  std::shared_ptr<Entries> entries_;
  std::uint32_t number_;
  bool iwarp_;
  QpState state_;
  Watcher on_moved_;
  Taker on_handover_;
  ReadDepths depths_;
  Stream* stream_ = nullptr;
  std::weak_ptr<std::function<void()>> on_stop_;  // Owned by the hold that started it.
};

class QpTable::Held final : public iwarp::HeldQp {
 public:
  explicit Held(std::shared_ptr<Entry> entry) : entry_(std::move(entry)) {}

  Result<void> Start(Stream& stream, ReadDepths depths, std::function<void()> on_stop) override {
    auto shared = std::make_shared<std::function<void()>>(std::move(on_stop));
    PORTCAP_TRY(entry_->Start(stream, depths, shared));
    on_stop_ = std::move(shared);
    return {};
  }

  void TakeOver(const iwarp::Handover& handover, ByteView unread) override {
    entry_->HandOver(handover, unread);
  }

  void Close() override { Leave(kError); }
  void Drain() override { Leave(entry_->state() == kRts ? kSqd : entry_->state()); }

 private:
  void Leave(QpState state) {
    on_stop_.reset();
    if (entry_->state() == state) return;
    entry_->Enter(state);
    entry_->TellOwner();
  }

  std::shared_ptr<Entry> entry_;
  std::shared_ptr<std::function<void()>> on_stop_;
};

Result<std::uint32_t> QpTable::Create(bool iwarp, Watcher on_moved, Taker on_handover) {
  if (kFirstNumber + size() > last_) {
    return Error{ErrorCode::kUnavailable,
                 fmt::format("all {} QP numbers of the device are in use", size()),
                 "destroy some QPs, and the ids that were connected through them", ENOMEM};
  }
  // Going round keeps a late packet for an old QP from meeting a new one.
  std::uint32_t number = 0;
  do {
    number = std::exchange(next_, next_ == last_ ? kFirstNumber : next_ + 1);
  } while (entries_->contains(number));

  const auto entry =
      std::make_shared<Entry>(entries_, number, iwarp, std::move(on_moved), std::move(on_handover));
  entries_->emplace(number, entry);
  owned_.emplace(number, entry);
  return number;
}

void QpTable::Destroy(std::uint32_t number) {
  if (const auto owned = owned_.extract(number)) owned.mapped()->Destroy();
}

std::optional<QpState> QpTable::StateOf(std::uint32_t number) const {
  const auto entry = Find(number);
  return entry ? std::optional(entry->state()) : std::nullopt;
}

Stream* QpTable::StreamOf(std::uint32_t number) const {
  const auto entry = Find(number);
  return entry ? entry->stream() : nullptr;
}

Result<void> QpTable::Move(std::uint32_t number, QpState state) {
  const auto entry = Find(number);
  if (!entry) return ErrnoError(EINVAL, fmt::format("the device has no QP {}", number));

  const QpState from = entry->state();
  const auto next = entry->iwarp() ? AfterIwarpMove(from, state) : AfterIbMove(from, state);
  if (!next) {
    return Error{
        ErrorCode::kInvalidArgument,
        fmt::format("QP {} cannot move from {} to {}", number, NameOf(from), NameOf(state)),
        entry->iwarp() ? "connect or accept, which moves an iWARP QP to rts"
                       : "go through reset, init, rtr and rts in that order",
        EINVAL};
  }
  entry->Enter(*next);
  return {};
}

std::unique_ptr<iwarp::HeldQp> QpTable::Hold(std::uint32_t number) {
  auto entry = Find(number);
  if (!entry || !entry->iwarp()) return nullptr;
  return std::make_unique<Held>(std::move(entry));
}

std::shared_ptr<QpTable::Entry> QpTable::Find(std::uint32_t number) const {
  const auto found = owned_.find(number);
  return found == owned_.end() ? nullptr : found->second;
}

}  // namespace portcap::fabric
