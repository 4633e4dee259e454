#include "portcap/consumer/messaging/progress_thread.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <cerrno>

#include "portcap/base/thread/quiet_thread.h"

namespace portcap::messaging {
namespace {

constexpr int kTickMilliseconds = 2;

}  // namespace

Result<void> ProgressThread::Start(int fd, std::function<bool()> poll) {
  wake_ = Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake_) return SystemError("make a descriptor to poll", errno);
  thread_ = PORTCAP_TRY(StartQuietThread([this, fd, poll = std::move(poll)] { Run(fd, poll); }));
  return {};
}

void ProgressThread::Stop() {
  if (!thread_.joinable()) return;
  stopping_ = true;
  eventfd_write(wake_.get(), 1);
  thread_.join();
  watching_ = false;
  wake_ = {};
}

std::unique_lock<std::mutex> ProgressThread::Lock() {
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) {
    ++polls_;  // A mutex is not fair, so the thread has to stand back.
    lock.lock();
  }
  return lock;
}

void ProgressThread::OnPoll() {
  polls_.store(polls_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  // The program may take the event that the thread waits for, and ask for no other.
  if (std::exchange(watching_, false)) eventfd_write(wake_.get(), 1);
}

void ProgressThread::Sleep(int fd, int timeout_ms) const {
  std::array watched{pollfd{.fd = wake_.get(), .events = POLLIN},
                     pollfd{.fd = fd, .events = POLLIN}};
  eventfd_t count = 0;
  if (::poll(watched.data(), watched.size(), timeout_ms) > 0 && watched[0].revents != 0) {
    eventfd_read(wake_.get(), &count);
  }
}

void ProgressThread::Run(int fd, const std::function<bool()>& poll) {
  while (!stopping_) {
    const std::uint64_t seen = polls_;
    Sleep(-1, kTickMilliseconds);
    // This waits for as long as the program sleeps in the library.
    while (polls_ == seen && !stopping_) {
      {
        const std::scoped_lock lock(mutex_);
        watching_ = polls_ == seen;
        if (!watching_) break;
        if (!poll()) return;
      }
      Sleep(fd, -1);
    }
  }
}

}  // namespace portcap::messaging
