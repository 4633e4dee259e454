#include "portcap/consumer/messenger.h"

#include <fmt/core.h>

#include "portcap/base/text.h"
#include "portcap/consumer/messaging/messenger_state.h"

namespace portcap {
namespace {

using Call = messaging::MessengerState::Call;

Error NothingCame(std::string_view what, const Wait& wait) {
  return {ErrorCode::kTimedOut,
          fmt::format("no {} came within {}", what, FormatDuration(wait.timeout)), "wait longer"};
}

}  // namespace

// A session keeps the state alive, so the state cannot be what keeps sessions.
struct Messenger::Parts {
  explicit Parts(std::shared_ptr<messaging::MessengerState> made) : state(std::move(made)) {}
  Parts(const Parts&) = delete;
  Parts& operator=(const Parts&) = delete;

  // NOLINTNEXTLINE(bugprone-exception-escape): only if memory runs out.
  ~Parts() {
    const Call call(*state);
    state->StopAccepting(kept);
  }

  std::shared_ptr<messaging::MessengerState> state;
  messaging::MessengerState::Handles kept;
};

Messenger::Messenger(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Messenger::Messenger(Messenger&&) noexcept = default;
Messenger& Messenger::operator=(Messenger&&) noexcept = default;
Messenger::~Messenger() = default;

Result<Messenger> Messenger::Create(const MessengerOptions& options,
                                    const Environment& environment) {
  return Messenger(std::make_unique<Parts>(
      PORTCAP_TRY(messaging::MessengerState::Create(options, environment, std::nullopt))));
}

Result<Messenger> Messenger::Listen(std::string_view local, const MessengerOptions& options,
                                    const Environment& environment) {
  return Messenger(std::make_unique<Parts>(
      PORTCAP_TRY(messaging::MessengerState::Create(options, environment, local))));
}

std::vector<Endpoint> Messenger::endpoints() const {
  const Call call(*parts_->state);
  return parts_->state->endpoints();
}

Session Messenger::StartConnect(std::string_view peer, Duration timeout) {
  const Call call(*parts_->state);
  std::shared_ptr<messaging::SessionHandle> handle = parts_->state->StartConnect(peer, timeout);
  handle->entry->owes_opened = true;
  return Session(std::move(handle));
}

Result<Session> Messenger::Connect(std::string_view peer, const Wait& wait) {
  std::shared_ptr<messaging::SessionHandle> handle;  // It must not go during the call.
  const Call call(*parts_->state);
  handle = parts_->state->StartConnect(peer, wait.timeout);
  messaging::SessionState& session = handle->entry->state;
  PORTCAP_TRY(parts_->state->Await({kForever, wait.stop},
                                   [&] { return session.opened() || session.outcome(); }));
  if (!session.opened()) return session.CheckTakes().error();
  return Session(handle);
}

Result<Session> Messenger::Accept(const Wait& wait) {
  messaging::MessengerState& state = *parts_->state;
  const Call call(state);
  if (!state.listens()) {
    return Error{ErrorCode::kInvalidArgument, "this messenger does not listen",
                 "make it with Messenger::Listen"};
  }
  if (!PORTCAP_TRY(state.Await(wait, [&] { return state.has_new_session(); })))
    return NothingCame("session", wait);
  return Session(state.TakeNewSession());
}

Result<SessionEvent> Messenger::AwaitEvent(const Wait& wait) {
  messaging::MessengerState& state = *parts_->state;
  const Call call(state);
  // One session's backlog must not keep the others from being heard.
  if (state.HasEvent()) PORTCAP_TRY(state.LookUnlessWithin(messaging::kLookInterval));
  if (!PORTCAP_TRY(state.Await(wait, [&] { return state.HasEvent(); })))
    return NothingCame("event", wait);
  return state.TakeEvent(parts_->kept);
}

Result<std::optional<SessionEvent>> Messenger::PollEvent() {
  const Call call(*parts_->state);
  if (!PORTCAP_TRY(parts_->state->PollForEvent())) return std::nullopt;
  return parts_->state->TakeEvent(parts_->kept);
}

Result<int> Messenger::fd() {
  const Call call(*parts_->state);
  return parts_->state->LoopFd();
}

}  // namespace portcap
