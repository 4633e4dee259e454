#include "portcap/fabric/hub/channels.h"

#include <poll.h>
#include <semaphore.h>
#include <sys/eventfd.h>

#include <cerrno>

namespace portcap::fabric::hub {

class Channels::Remote final : public BlockingChannel {
 public:
  Remote(Channels& channels, std::uint32_t handle, Fd flag)
      : owner_(channels.owner_.lock()),
        channels_(channels),
        handle_(handle),
        flag_(std::move(flag)) {
    sem_init(&wakeups_, 0, 0);
  }

  ~Remote() override {
    const NoCancel no_cancel;
    channels_.Close(*this);
    flag_ = {};
    sem_destroy(&wakeups_);
  }

  int Execute(ByteView request, std::span<std::byte> reply) override {
    const NoCancel no_cancel;
    return channels_.Execute(*this, request, reply);
  }

  // poll is never restarted after a signal, and sem_wait is.
  int Wait() override {
    {
      const std::scoped_lock lock(channels_.mutex_);
      if (ready_) return 0;
      ++waiters_;
    }
    return sem_wait(&wakeups_) == 0 ? 0 : errno;
  }

  int ready_fd() const override { return flag_.get(); }
  std::uint32_t handle() const override { return handle_; }

  // The program shares the descriptor and its flags, so we read only what is known to be there.
  void SetReady(bool ready) {
    if (std::exchange(ready_, ready) == ready) return;
    eventfd_t count = 1;
    pollfd flag{.fd = flag_.get(), .events = POLLIN};
    if (ready) {
      eventfd_write(flag.fd, count);
      for (; waiters_ > 0; --waiters_) sem_post(&wakeups_);
    } else if (TEMP_FAILURE_RETRY(poll(&flag, 1, 0)) > 0) {
      eventfd_read(flag.fd, &count);
    }
  }

 private:
  const std::shared_ptr<void> owner_;
  Channels& channels_;
  const std::uint32_t handle_;
  Fd flag_;
  sem_t wakeups_{};
  bool ready_ = false;       // Guarded by the channels' mutex, like the next.
  std::size_t waiters_ = 0;  // Includes those that gave up, whose wake-ups are then spurious.
};

Result<std::unique_ptr<Channel>> Channels::Open() {
  const NoCancel no_cancel;
  Fd flag(eventfd(0, EFD_CLOEXEC));
  if (!flag) return SystemError("make a channel's descriptor", errno);
  const std::uint32_t handle = PORTCAP_TRY(TakeHandle());
  auto channel = std::make_unique<Remote>(*this, handle, std::move(flag));
  const std::scoped_lock lock(mutex_);
  open_.emplace(handle, channel.get());
  return channel;
}

Result<std::uint32_t> Channels::TakeHandle() {
  if (!hub_.disowned()) {
    const std::scoped_lock lock(mutex_);
    if (spare_ && !ended_) return *std::exchange(spare_, std::nullopt);
  }
  return PORTCAP_TRY(hub_.Invoke(OpenChannel{})).number;
}

void Channels::OnReadiness(Readiness readiness) {
  const std::scoped_lock lock(mutex_);
  const auto channel = open_.find(readiness.channel);
  if (channel != open_.end()) channel->second->SetReady(readiness.ready);
}

void Channels::OnEnd() {
  const std::scoped_lock lock(mutex_);
  ended_ = true;
  ledger_.RemoveDevices();
  for (const auto& [handle, channel] : open_) channel->SetReady(ledger_.HasEvent(handle));
}

int Channels::Execute(Remote& channel, ByteView request, std::span<std::byte> reply) {
  const std::uint32_t handle = channel.handle();
  // No command reaches so far, and Linux too ignores what lies beyond one.
  request = request.first(std::min(request.size(), Command::kMaxRequestSize));
  reply = reply.first(std::min<std::size_t>(reply.size(), Load<rdma_ucm_cmd_hdr>(request).out));

  // Numbers are reused at once, so the ledger must see commands in the order in which they ran.
  const auto note = [&](const Answer& answer) {
    const std::scoped_lock lock(mutex_);
    ledger_.Note(handle, request, answer.reply);
    std::copy_n(answer.reply.begin(), std::min(answer.reply.size(), reply.size()), reply.begin());
  };
  const auto room = static_cast<std::uint16_t>(reply.size());
  const Result<Answer> answer =
      hub_.Invoke(Command{handle, room, {request.begin(), request.end()}}, note);
  if (answer) return 0;
  if (answer.error() != HubClient::Gone()) return answer.error().os_error;

  const std::scoped_lock lock(mutex_);
  const int outcome = ledger_.Execute(handle, request, reply);
  channel.SetReady(ledger_.HasEvent(handle));
  return outcome;
}

void Channels::Close(const Remote& channel) {
  if (hub_.disowned()) return;
  {
    const std::scoped_lock lock(mutex_);
    open_.erase(channel.handle());
    // rping closes its channel and exits while another thread is about to read it. That thread
    // fails the program if it gets to run, so this must be as quick as on Linux.
    if (!ledger_.Close(channel.handle()) && !spare_) {
      spare_ = channel.handle();
      return;
    }
  }
  // Waits, so that its port numbers are free to others. A hub that has gone holds none.
  (void)hub_.Invoke(CloseChannel{channel.handle()});
}

}  // namespace portcap::fabric::hub
