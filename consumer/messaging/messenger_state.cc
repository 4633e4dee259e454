#include "portcap/consumer/messaging/messenger_state.h"

#include <fmt/core.h>

#include "portcap/addr/lookup.h"
#include "portcap/base/text.h"
#include "portcap/consumer/events/resource_cache.h"

namespace portcap::messaging {
namespace {

Result<void> CheckOptions(const MessengerOptions& options) {
  const auto refuse = [](std::string_view name, std::string_view range) {
    return Error{ErrorCode::kInvalidArgument, fmt::format("the option `{}` is out of range", name),
                 fmt::format("give {}", range)};
  };
  using namespace std::chrono_literals;
  if (options.max_sessions < 1) return refuse("max_sessions", "1 or more");
  if (options.max_rails < 1 || std::cmp_greater(options.max_rails, kMaxRails)) {
    return refuse("max_rails", fmt::format("1 to {}", kMaxRails));
  }
  if (options.rail_timeout < 1ms || options.rail_timeout > 1h)
    return refuse("rail_timeout", "1ms to 1h");
  if (options.keepalive < 1ms) return refuse("keepalive", "1ms or more, or kForever");
  return {};
}

}  // namespace

std::optional<SessionEvent::Kind> SessionEntry::NextEvent() const {
  using enum SessionEvent::Kind;
  if (owes_opened && state.opened()) return kOpened;
  if (!completed.empty()) return kCompleted;
  if (state.inbox().has_message()) return kMessage;
  if (state.inbox().at_close() && !state.inbox().close_is_taken()) return kPeerClosed;
  if (state.outcome()) return owes_ended ? std::optional(kEnded) : std::nullopt;
  if (refused && !state.closing() && CanStart(*refused)) return kWritable;
  return std::nullopt;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only if memory runs out.
SessionHandle::~SessionHandle() {
  const MessengerState::Call call(*messenger);
  messenger->Release(*entry);
  entry.reset();
}

MessengerState::Call::~Call() {
  messenger_.WakeLoopIfDue(std::exchange(messenger_.polled_, false));
}

// A poll may have taken what the event loop was to wake for.
void MessengerState::WakeLoopIfDue(bool polled) {
  if (!loop_ || !loop_sleeps_ || (!polled && ready_.empty() && backlog_.empty())) return;
  loop_sleeps_ = false;
  loop_->Wake();
}

Result<std::shared_ptr<MessengerState>> MessengerState::Create(
    const MessengerOptions& options, const Environment& environment,
    std::optional<std::string_view> local) {
  PORTCAP_TRY(CheckOptions(options));
  HostWatch watch = PORTCAP_TRY(HostWatch::Start(environment.host));
  const PollGroup group = PORTCAP_TRY(PollGroup::Create(environment));
  auto self =
      std::make_shared<MessengerState>(Context{options, environment, group, std::move(watch)});
  if (local) PORTCAP_TRY(self->Listen(*local));
  const int fd = self->group_.StartEventLoop();
  if (!environment.resource_cache->on_virtual_clock) {
    PORTCAP_TRY(
        self->thread_.Start(fd, std::bind_front(&MessengerState::PollOnThread, self.get())));
  }
  return self;
}

// False if the group has failed. The thread then ends, and the program's next call meets the
// failure.
bool MessengerState::PollOnThread() {
  const Result<std::size_t> count = group_.Poll(events_);
  if (count.value_or(0) == 0) return static_cast<bool>(count);
  Dispatch(*count);
  group_.WakeEventLoop();
  WakeLoopIfDue(false);
  return true;
}

MessengerState::MessengerState(Context context)
    : context_(std::move(context)),
      group_(*GroupState::Of(context_.group)),
      spin_(std::thread::hardware_concurrency() > 1 ? context_.options.spin : Duration::zero()),
      host_member_(GroupState::Of(context_.group), kHostTag) {
  // A transfer can do without locked memory, and a rail cannot.
  context_.environment.free_locked_memory = [this, more = context_.environment.free_locked_memory] {
    context_.OnShortOfLockedMemory();
    for (const auto& [id, entry] : sessions_) entry->state.DropIdleRegistrations();
    if (more) more();
  };
}

// Every session has ended, but its peer may not have heard yet.
// NOLINTNEXTLINE(bugprone-exception-escape): only if memory runs out.
MessengerState::~MessengerState() {
  thread_.Stop();
  if (context_.environment.resource_cache->on_virtual_clock) return;
  const Wait wait = context_.options.rail_timeout;
  Waiter waiter(wait);
  while (!sessions_.empty() && !waiter.deadline().Passed() && Sleep(waiter)) {
  }
}

Result<void> MessengerState::Listen(std::string_view local) {
  std::vector<Endpoint> locals;
  for (const std::string_view part : Split(local, ',')) {
    for (const Endpoint& found : PORTCAP_TRY(LookUpEndpoint(part, context_.watch.host().links))) {
      locals.push_back(found);
    }
  }
  listener_ = PORTCAP_TRY(Listener::Open(locals, context_.environment));
  RefreshAddresses();
  return listener_->JoinGroup(context_.group, kListenerTag);
}

Result<int> MessengerState::LoopFd() {
  if (!loop_) loop_ = PORTCAP_TRY(LoopWaker::Create(group_.fd()));
  return loop_->fd();
}

std::vector<Endpoint> MessengerState::endpoints() const {
  return listener_ ? listener_->endpoints() : std::vector<Endpoint>();
}

std::shared_ptr<SessionHandle> MessengerState::HandleOf(std::shared_ptr<SessionEntry> entry) {
  auto handle = std::make_shared<SessionHandle>(shared_from_this(), std::move(entry));
  handle->entry->handle = handle;
  Queue(*handle->entry);
  return handle;
}

std::shared_ptr<SessionHandle> MessengerState::StartConnect(std::string_view peer,
                                                            Duration timeout) {
  const std::uint64_t id = ++last_id_;
  return HandleOf(sessions_[id] =
                      std::make_shared<SessionEntry>(context_, id, std::string(peer), timeout));
}

std::shared_ptr<SessionHandle> MessengerState::TakeNewSession() {
  std::shared_ptr<SessionEntry> entry = std::move(backlog_.front());
  backlog_.pop_front();
  return HandleOf(std::move(entry));
}

void MessengerState::Queue(SessionEntry& entry) {
  if (entry.is_queued || entry.handle.expired() || !entry.NextEvent()) return;
  entry.is_queued = true;
  ready_.push_back(&entry);
}

bool MessengerState::HasEvent() {
  while (backlog_.empty() && !ready_.empty()) {
    SessionEntry& entry = *ready_.front();
    if (entry.NextEvent() && !entry.handle.expired()) return true;
    entry.is_queued = false;
    ready_.pop_front();
  }
  return !backlog_.empty();
}

SessionEvent MessengerState::TakeEvent(Handles& kept) {
  using enum SessionEvent::Kind;
  if (!backlog_.empty()) {
    const std::shared_ptr<SessionHandle> handle = TakeNewSession();
    kept[handle->entry->state.id()] = handle;
    return {kOpened, Session(handle)};
  }
  // Sessions take turns.
  SessionEntry& entry = *ready_.front();
  ready_.pop_front();
  entry.is_queued = false;
  SessionEvent event{entry.NextEvent().value_or(kEnded), Session(entry.handle.lock())};
  switch (event.kind) {
    case kOpened:
      entry.owes_opened = false;
      break;
    case kMessage:
      event.message = entry.state.TakeMessage();
      break;
    case kCompleted:
      std::tie(event.tag, event.result) = entry.completed.Pop();
      --entry.started;
      break;
    case kWritable:
      entry.refused.reset();
      break;
    case kPeerClosed:
      entry.state.TakeClose();
      break;
    case kEnded:
      event.result = entry.state.ReportOutcome();
      entry.owes_ended = false;
      kept.erase(entry.state.id());
      break;
  }
  Advance(entry);
  return event;
}

// The loop's descriptor stays readable until this finds nothing, however few events a turn takes.
Result<bool> MessengerState::PollForEvent() {
  if (HasEvent()) {
    PORTCAP_TRY(LookUnlessWithin(kLookInterval));
  } else {
    PORTCAP_TRY(Look());
  }
  if (HasEvent() || !loop_) return HasEvent();
  const std::size_t count = PORTCAP_TRY(group_.LookBeforeSleep(events_));
  Dispatch(count);
  if (HasEvent()) return true;
  // A busy session must not keep the loop from its other work, so it is called again instead.
  polled_ = count > 0;
  loop_->Clear();
  loop_sleeps_ = true;
  return false;
}

void MessengerState::Advance(SessionEntry& entry) {
  SessionState& state = entry.state;
  state.Advance();
  if (state.peer_key() && state.opened() && !std::exchange(entry.was_queued, true)) {
    backlog_.push_back(entry.shared_from_this());
  }
  Queue(entry);
  if (!state.finished() || !sessions_.contains(state.id())) return;
  if (state.peer_key()) by_key_.erase(state.peer_key()->id);
  sessions_.erase(state.id());
}

void MessengerState::Release(SessionEntry& entry) {
  SessionState& state = entry.state;
  if (entry.is_queued) std::erase(ready_, &entry);
  state.StartLeaving();
  Advance(entry);
  const Result<bool> left = Await(kForever, [&] { return state.outcome().has_value(); });
  if (!left) {
    state.Break(left.error());
    Advance(entry);
  }
  if (state.has_unreported_loss() && context_.environment.report_loss) {
    context_.environment.report_loss(state.ReportOutcome().error());
  }
}

void MessengerState::StopAccepting(const Handles& kept) {
  accepting_ = false;
  for (const auto& [id, entry] : sessions_) {
    const auto handle = kept.find(id);
    if (handle != kept.end() && handle->second.use_count() == 1) entry->state.StartLeaving();
    if (entry->handle.expired()) {
      entry->was_queued = true;
      entry->state.StartLeaving();
    }
    Touch(*entry);
  }
  Dispatch(0);
  backlog_.clear();
}

Result<void> MessengerState::Look() {
  polled_ = true;
  thread_.OnPoll();
  Dispatch(PORTCAP_TRY(group_.Look(events_)));
  return {};
}

Result<void> MessengerState::LookUnlessWithin(Duration interval) {
  return context_.clock().Now() - group_.looked_at() < interval ? Result<void>() : Look();
}

Result<void> MessengerState::Sleep(Waiter& waiter) {
  polled_ = true;
  thread_.OnPoll();
  // Under load the group never sleeps, which is when a waiter looks.
  PORTCAP_TRY(waiter.CheckNotCancelled());
  const Result<std::size_t> count = group_.Await(events_, waiter);
  thread_.OnPoll();
  Dispatch(PORTCAP_TRY(count));
  return {};
}

void MessengerState::Touch(SessionEntry& entry) {
  if (!std::exchange(entry.is_touched, true)) touched_.push_back(&entry);
}

void MessengerState::Dispatch(std::size_t count) {
  for (const GroupEvent& event : std::span(events_).first(count)) {
    if (event.member == kListenerTag) {
      OnRequests();
    } else if (event.member == kHostTag) {
      OnHostChanged();
    } else if (const auto found = sessions_.find(Tags::SessionOf(event.member));
               found != sessions_.end()) {
      found->second->state.OnEvent(event);
      Touch(*found->second);
    }
  }
  for (SessionEntry* entry : touched_) {
    entry->is_touched = false;
    Advance(*entry);
  }
  touched_.clear();
}

void MessengerState::OnRequests() {
  // After a failure the listener still works, and is reported again if more is waiting.
  for (auto request = listener_->PollRequest(); request && *request;
       request = listener_->PollRequest()) {
    OnRequest(**std::move(request));
  }
  if (listener_->endpoints() != served_) RefreshAddresses();
}

void MessengerState::OnRequest(Request request) {
  using enum Hello::Kind;
  const std::optional<Hello> hello = Hello::Decode(request.private_data());
  if (!hello || hello->version != kVersion || (hello->kind != kOpen && hello->kind != kJoin)) {
    return Reject(std::move(request), kOtherVersion);
  }
  SessionEntry* entry = nullptr;
  if (const auto known = by_key_.find(hello->key.id); known != by_key_.end()) {
    if (hello->key.HasSecretOf(*known->second->state.peer_key())) entry = known->second;
  } else if (hello->kind == kOpen) {
    if (!accepting_) return Reject(std::move(request), kNotAccepting);
    if (std::cmp_greater_equal(std::max(by_key_.size(), backlog_.size()),
                               context_.options.max_sessions)) {
      return Reject(std::move(request), kTooManySessions);
    }
    const std::uint64_t id = ++last_id_;
    sessions_[id] = std::make_shared<SessionEntry>(context_, id, *hello);
    entry = by_key_[hello->key.id] = sessions_[id].get();
  }
  // A wrong secret gets the same answer as a wrong id.
  if (entry == nullptr) return Reject(std::move(request), kUnknownSession);
  entry->state.OnRequest(std::move(request));
  Touch(*entry);
}

void MessengerState::OnHostChanged() {
  HostWatch& watch = context_.watch;
  if (watch.needs_refresh()) {
    watch.Refresh();
    RefreshAddresses();
    for (const auto& [id, entry] : sessions_) {
      entry->state.OnHostChanged();
      Touch(*entry);
    }
  }
  WaitSet wait_set;
  watch.AddTo(wait_set);
  // For want of a descriptor, say.
  if (!host_member_.Watch(wait_set))
    host_member_.WakeBy(context_.clock().Now() + std::chrono::seconds(1));
}

void MessengerState::RefreshAddresses() {
  if (!listener_) return;
  served_ = listener_->endpoints();
  const Bytes addresses = EncodeAddresses(ListenAddressesOf(context_.watch.host(), served_));
  if (context_.addresses && *context_.addresses == addresses) return;
  context_.addresses = std::make_shared<const Bytes>(addresses);
  for (const auto& [id, entry] : sessions_) {
    entry->state.AnnounceAddresses();
    Touch(*entry);
  }
}

}  // namespace portcap::messaging
