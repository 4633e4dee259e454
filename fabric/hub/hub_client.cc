#include "portcap/fabric/hub/hub_client.h"

#include <cerrno>
#include <condition_variable>

#include "portcap/base/thread/quiet_thread.h"

namespace portcap::fabric::hub {
namespace {

// Only the hello has a limit: it may have gone to something that is no hub.
constexpr Duration kHelloTimeout = std::chrono::seconds(30);

}  // namespace

// On the stack of the thread that waits.
struct HubClient::Call {
  std::function<void(const Answer&)> on_success;
  std::optional<Duration> timeout;
  std::condition_variable answered;
  std::optional<Answer> answer;
};

Error HubClient::Gone() {
  return {ErrorCode::kDeviceRemoved, "the software fabric has gone, or has dropped this process",
          "keep the fabric running for as long as its programs, and run them as its user", ENODEV};
}

Result<void> HubClient::Start(const std::shared_ptr<Handler>& handler) {
  PORTCAP_TRY(socket_.Watch());
  thread_ = PORTCAP_TRY(StartQuietThread([this, handler] { Run(handler.get()); }));
  Call call{.timeout = kHelloTimeout};
  PORTCAP_TRY(Await(Hello{}, call));
  return {};
}

void HubClient::Stop() {
  if (disowned_ || !thread_.joinable()) return;
  const NoCancel no_cancel;
  socket_.Finish();
  OnOwnThread() ? thread_.detach() : thread_.join();
}

void HubClient::Notify(ToHub message) {
  if (disowned_) return;
  const NoCancel no_cancel;
  socket_.Send(Encode(std::move(message)));
}

void HubClient::Flush() {
  if (disowned_) return;
  const NoCancel no_cancel;
  socket_.Drain();
}

Result<Answer> HubClient::Invoke(ToHub request,
                                 const std::function<void(const Answer&)>& on_success) {
  if (disowned_) {
    return Error{ErrorCode::kUnavailable, "a forked child cannot use its parent's RDMA devices",
                 "open the devices after the fork", EACCES};
  }
  if (OnOwnThread()) {
    return Error{ErrorCode::kInvalidArgument, "an uplink's listener made a call that waits for it",
                 "make the call from another thread", EDEADLK};
  }
  Call call{on_success};
  return Await(std::move(request), call);
}

Result<Answer> HubClient::Await(ToHub request, Call& call) {
  const NoCancel no_cancel;
  Frame frame = Encode(std::move(request));
  std::unique_lock lock(mutex_);
  if (ended_) return Gone();
  calls_.push_back(&call);
  socket_.Send(std::move(frame));

  const auto answered = [&call] { return call.answer.has_value(); };
  if (call.timeout && !call.answered.wait_for(lock, *call.timeout, answered)) socket_.Break();
  call.answered.wait(lock, answered);
  if (call.answer->error) return *call.answer->error;
  return *std::move(call.answer);
}

void HubClient::Disown() {
  if (disowned_.exchange(true)) return;
  socket_.Disown();
  poller_.Disown();
}

void HubClient::Run(Handler* handler) {
  reader_ = std::this_thread::get_id();
  std::uint32_t count = 0;
  const std::function take = [&](Frame frame) {
    std::optional<ToProcess> message = Decode<ToProcess>(std::move(frame));
    if (!message) return false;
    if (handler != nullptr) handler->OnMessages(count);
    auto* answer = std::get_if<Answer>(&*message);
    const bool taken = answer != nullptr
                           ? Complete(std::move(*answer))
                           : handler != nullptr && handler->OnNotification(*std::move(message));
    if (handler != nullptr) handler->OnMessages(++count);
    return taken;
  };
  // The wait comes back empty only if the program has closed our descriptors.
  std::array<epoll_event, 1> event{};
  while (!poller_.Wait(event).empty() && socket_.Serve(event[0].events, take)) {
  }

  socket_.Break();
  if (handler != nullptr) handler->OnEnd();
  {
    const std::scoped_lock lock(mutex_);
    ended_ = true;
  }
  while (Complete({Gone()})) {
  }
  reader_ = std::thread::id();  // A later thread may be given the same.
}

// False if nobody has asked.
bool HubClient::Complete(Answer answer) {
  const std::scoped_lock lock(mutex_);
  if (calls_.empty()) return false;
  Call& call = *calls_.front();
  calls_.pop_front();
  if (!answer.error && call.on_success) call.on_success(answer);
  call.answer = std::move(answer);
  call.answered.notify_one();
  return true;
}

}  // namespace portcap::fabric::hub
