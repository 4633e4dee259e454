#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>

#include "portcap/consumer/events/group_state.h"
#include "portcap/consumer/messaging/loop_waker.h"
#include "portcap/consumer/messaging/progress_thread.h"
#include "portcap/consumer/messaging/session_state.h"

namespace portcap::messaging {

class MessengerState;

// A call that need not wait still polls if none has for this long.
inline constexpr Duration kLookInterval = std::chrono::milliseconds(1);

// A session, and what its program has yet to be told of it.
struct SessionEntry : std::enable_shared_from_this<SessionEntry> {
  // StartSend and StartTransfer calls whose kCompleted the program has yet to take.
  static constexpr std::size_t kMaxStarted = 1024;

  template <typename... Arguments>
  explicit SessionEntry(Arguments&&... arguments) : state(std::forward<Arguments>(arguments)...) {}

  bool CanStart(Outbox::Room room) const { return started < kMaxStarted && state.Has(room); }
  std::optional<SessionEvent::Kind> NextEvent() const;

  SessionState state;
  std::weak_ptr<SessionHandle> handle;
  Fifo<std::pair<std::uint64_t, Result<void>>> completed;
  std::size_t started = 0;
  std::optional<Outbox::Room> refused;
  bool owes_opened = false;
  bool owes_ended = true;
  bool was_queued = false;  // For Accept.
  bool is_queued = false;
  bool is_touched = false;
};

// What the copies of a Session share.
struct SessionHandle {
  SessionHandle(std::shared_ptr<MessengerState> owner, std::shared_ptr<SessionEntry> session)
      : messenger(std::move(owner)), entry(std::move(session)) {}
  SessionHandle(const SessionHandle&) = delete;
  SessionHandle& operator=(const SessionHandle&) = delete;
  ~SessionHandle();

  const std::shared_ptr<MessengerState> messenger;
  std::shared_ptr<SessionEntry> entry;
};

// The state of a Messenger, which its sessions keep alive: one poll group, whose events it hands to
// the listener and the sessions. Once it is made, each use needs a Call.
class MessengerState : public std::enable_shared_from_this<MessengerState> {
 public:
  using Handles = std::map<std::uint64_t, std::shared_ptr<SessionHandle>>;

  // One of the program's calls.
  class Call {
   public:
    explicit Call(MessengerState& messenger)
        : messenger_(messenger), lock_(messenger.thread_.Lock()) {}
    ~Call();

   private:
    MessengerState& messenger_;
    std::unique_lock<std::mutex> lock_;
  };

  static Result<std::shared_ptr<MessengerState>> Create(const MessengerOptions& options,
                                                        const Environment& environment,
                                                        std::optional<std::string_view> local);
  explicit MessengerState(Context context);
  ~MessengerState();

  Result<int> LoopFd();
  std::vector<Endpoint> endpoints() const;
  std::shared_ptr<SessionHandle> StartConnect(std::string_view peer, Duration timeout);

  bool listens() const { return listener_.has_value(); }
  bool has_new_session() const { return !backlog_.empty(); }
  std::shared_ptr<SessionHandle> TakeNewSession();

  // Sessions that peers open are held in `kept` from their first event to their last.
  bool HasEvent();
  SessionEvent TakeEvent(Handles& kept);
  Result<bool> PollForEvent();

  // After the program has done something to the session.
  void Advance(SessionEntry& entry);

  // Delivers what was sent, and ends the session. The entry is then not to be used.
  void Release(SessionEntry& entry);

  // The Messenger is going. Sessions that nothing else holds start to leave, all at once.
  void StopAccepting(const Handles& kept);

  // Takes what has come, without waiting, unless that was done so short a time ago.
  Result<void> Look();
  Result<void> LookUnlessWithin(Duration interval);

  // False if the wait runs out first.
  template <typename Done>
  Result<bool> Await(const Wait& wait, const Done& done);

 private:
  static constexpr std::uint64_t kListenerTag = 1;
  static constexpr std::uint64_t kHostTag = 2;

  Result<void> Listen(std::string_view local);
  Result<void> Sleep(Waiter& waiter);
  bool PollOnThread();
  void WakeLoopIfDue(bool polled);
  void Dispatch(std::size_t count);
  void OnRequests();
  void OnRequest(Request request);
  void OnHostChanged();
  void RefreshAddresses();
  void Touch(SessionEntry& entry);
  void Queue(SessionEntry& entry);
  std::shared_ptr<SessionHandle> HandleOf(std::shared_ptr<SessionEntry> entry);

  Context context_;
  GroupState& group_;
  const Duration spin_;
  GroupMember host_member_;
  std::optional<Listener> listener_;
  std::vector<Endpoint> served_;
  bool accepting_ = true;

  std::uint64_t last_id_ = 0;
  std::unordered_map<std::uint64_t, std::shared_ptr<SessionEntry>> sessions_;  // Until they finish.
  std::map<std::uint64_t, SessionEntry*> by_key_;  // Those that peers opened, by the key's id.
  std::deque<std::shared_ptr<SessionEntry>>
      backlog_;                      // Those of them that the program has yet to take.
  std::deque<SessionEntry*> ready_;  // Some that the program holds, and all of those with an event.
  std::vector<SessionEntry*> touched_;
  std::array<GroupEvent, 32> events_{};

  std::optional<LoopWaker> loop_;  // Made on demand.
  bool loop_sleeps_ = false;
  bool polled_ = false;  // In this call.
  ProgressThread thread_;
};

template <typename Done>
Result<bool> MessengerState::Await(const Wait& wait, const Done& done) {
  if (done()) return true;
  if (wait.timeout <= Duration::zero()) {
    PORTCAP_TRY(Look());
    return done();
  }
  Waiter waiter(wait, context_.clock());
  if (const Duration spin = std::min(spin_, wait.timeout); spin > Duration::zero()) {
    const TimePoint end = TimeAfter(context_.clock().Now(), spin);
    do {
      PORTCAP_TRY(Look());
      if (done()) return true;
    } while (group_.looked_at() < end && !wait.stop.stop_requested());
  }
  do {
    PORTCAP_TRY(Sleep(waiter));
    if (done()) return true;
  } while (!waiter.deadline().Passed());
  return false;
}

}  // namespace portcap::messaging
