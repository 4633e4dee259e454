#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "portcap/fabric/hub/protocol.h"
#include "portcap/fabric/no_cancel.h"

namespace portcap::fabric::hub {

// A process's end of its socket, and the thread that reads it. Thread-safe.
class HubClient {
 public:
  // Called on the thread, in the socket's order.
  class Handler {
   public:
    virtual ~Handler() = default;
    virtual bool OnNotification(
        ToProcess notification) = 0;  // All but answers. False ends the connection.
    // Before and after each message, with the count of those that have been dealt with.
    virtual void OnMessages(std::uint32_t count) = 0;
    virtual void OnEnd() = 0;  // Before any call fails for it.
  };

  HubClient(Fd socket, Poller poller)
      : poller_(std::move(poller)), socket_(std::move(socket), poller_, kToProcessLimits) {}

  // Greets the hub. The thread keeps the handler alive, which may own this, or be null. Whatever
  // comes of it, Stop must follow.
  Result<void> Start(const std::shared_ptr<Handler>& handler);

  // Returns once the hub has taken all that was sent, and has let go of the process. On the reader
  // own thread it does not wait.
  void Stop();

  // The one that came with the last answer, if any did.
  Fd TakeDescriptor() { return socket_.TakeDescriptor(); }

  bool HubHasGone() const { return disowned_ || socket_.PeerHasGone(); }

  // Never waits.
  void Notify(ToHub message);

  // Returns once the socket has taken all that was sent.
  void Flush();

  // Fails as the hub says, or with Gone(). `on_success` runs on the thread, in its place among the
  // notifications.
  Result<Answer> Invoke(ToHub request, const std::function<void(const Answer&)>& on_success = {});
  static Error Gone();

  // For a forked child. Takes no lock, and nor does any call afterwards.
  void Disown();
  bool disowned() const { return disowned_; }

 private:
  struct Call;

  Result<Answer> Await(ToHub request, Call& call);
  void Run(Handler* handler);
  bool Complete(Answer answer);
  bool OnOwnThread() const { return std::this_thread::get_id() == reader_; }

  Poller poller_;
  FramedSocket socket_;
  std::thread thread_;
  std::atomic<std::thread::id> reader_;
  std::atomic<bool> disowned_ = false;

  std::mutex mutex_;
  std::deque<Call*> calls_;  // Guarded by mutex_, like the next. In the order sent.
  bool ended_ = false;
};

}  // namespace portcap::fabric::hub
