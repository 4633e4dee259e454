#include "portcap/addr/linux/host_monitor.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>

#include "portcap/addr/host_feed.h"
#include "portcap/base/blocking_io.h"
#include "portcap/base/thread/fork.h"
#include "portcap/base/thread/quiet_thread.h"

namespace portcap {
namespace {

using namespace std::chrono_literals;
using HostResult = Result<std::shared_ptr<const Host>>;

constexpr Duration kTick = 1s;
constexpr Duration kMaxAge = 5s;  // How stale a fact that is never announced may be.
constexpr Duration kFirstSettling = 10ms;
constexpr Duration kSettled = 2s;
constexpr int kRestFactor = 10;  // From the time that a reading takes to the pause after it.
constexpr TimePoint kNever = TimePoint::max();

TimePoint Now() { return RealClock().Now(); }

// Keeps a copy of one network namespace's host. Thread-safe, but to be called only from there.
class Monitor {
 public:
  Monitor() = default;
  ~Monitor() {
    if (!thread_.joinable()) return;
    stopping_ = true;
    Wake();
    thread_.join();
  }

  bool inherited() const { return forks_ != ForkCount(); }
  bool watched() const { return watchers_ > 0; }
  const HostFeed& feed() const { return feed_; }

  // The latch keeps the monitor running.
  static Result<std::shared_ptr<const Latch>> NextChange(const std::shared_ptr<Monitor>& self,
                                                         const HostReader& reader) {
    if (!self->started_) PORTCAP_TRY(self->Start(reader));
    const auto watcher = std::make_shared<Watcher>(self, PORTCAP_TRY(self->feed_.NextChange()));
    return std::shared_ptr<const Latch>(watcher, watcher->latch.get());
  }

  // Null unless the copy is good. This one may be called from any namespace.
  std::shared_ptr<const Host> Copy() const {
    // In this order, since an update marks the copy before it takes the announcements.
    pollfd announcements{.fd = subscription_->fd(), .events = POLLIN};
    if (poll(&announcements, 1, 0) != 0 || Now() >= good_until_.load()) return nullptr;
    return feed_.host();
  }

  HostResult Current() {
    if (std::shared_ptr<const Host> copy = Copy()) return copy;
    const std::scoped_lock lock(mutex_);
    Collect(Now() >= good_until_.load());
    const Result<void> updated = Update();
    Wake();  // Its plans have changed.
    if (!updated) return updated.error();
    return feed_.host();
  }

 private:
  struct Watcher {
    Watcher(std::shared_ptr<Monitor> watched, std::shared_ptr<const Latch> next)
        : monitor(std::move(watched)), latch(std::move(next)) {
      ++monitor->watchers_;
      if (monitor->dormant_.exchange(false)) monitor->Wake();
    }
    ~Watcher() { --monitor->watchers_; }

    const std::shared_ptr<Monitor> monitor;
    const std::shared_ptr<const Latch> latch;
  };

  Result<void> Start(const HostReader& reader) {
    const std::scoped_lock lock(mutex_);
    if (started_) return {};
    wake_ = Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!wake_) return SystemError("make an event descriptor", errno);
    subscription_ = PORTCAP_TRY(reader.Subscribe());
    Collect(true);
    PORTCAP_TRY(Update());
    thread_ = PORTCAP_TRY(StartQuietThread([this] { Run(); }));
    started_ = true;
    return {};
  }

  void Wake() const { eventfd_write(wake_.get(), 1); }

  void Run() {
    while (!stopping_) {
      const TimePoint next = Serve();
      const Deadline nap(next == kNever ? kForever : next - Now());
      std::ignore = WaitReadable({wake_.get(), subscription_->fd()}, nap);
      eventfd_t count = 0;
      eventfd_read(wake_.get(), &count);
    }
  }

  // Returns when to come back unasked. While nobody watches, it only notes what is to be read.
  TimePoint Serve() {
    const std::scoped_lock lock(mutex_);
    dormant_ = true;  // Before the count is read, so that a new watcher is either seen or wakes us.
    const bool active = watched();
    if (active) dormant_ = false;

    bool glimpsed = false;
    if (Now() >= poll_at_) {
      glimpsed = subscription_->PollDevices();
      poll_at_ = Now() + kTick;
    }
    Collect(glimpsed);
    if (active) {
      if (Now() >= read_at_) pending_.network = pending_.ports = true;
      std::ignore = Update();  // It is tried again, and Current() reports it.
    } else {
      pending_.reports.clear();
    }
    const bool polls = active || subscription_->poll_due();
    return std::min(active ? read_at_ : kNever, polls ? poll_at_ : kNever);
  }

  // The copy stays good if nothing was announced, so that polling holds up no reader.
  void Collect(bool everything) {
    const TimePoint good_until = good_until_.exchange(TimePoint::min());
    const Notices notices = subscription_->Drain();
    announced_ |= notices.ports;
    pending_.network |= notices.network || everything;
    pending_.ports |= notices.ports || everything;
    std::ranges::copy(notices.reports, std::back_inserter(pending_.reports));
    if (!pending_.any()) good_until_ = good_until;
  }

  Result<void> Update() {
    if (!pending_.any()) return {};
    const TimePoint start = Now();
    const Result<HostSubscription::Reading> reading =
        subscription_->Read(feed_.host().get(), pending_);
    if (!reading) {
      good_until_ = TimePoint::min();
      read_at_ = Now() + kTick;
      return reading.error();
    }
    feed_.Publish(reading->host, pending_.reports);
    if (std::exchange(announced_, false) || reading->settling) stirred_ = Now();
    if (pending_.ports || reading->settling) Plan(reading->polled, Now() - start);
    pending_ = {};
    good_until_ = expires_;
    return {};
  }

  // After the ports have been read, which took `cost`.
  void Plan(bool polled, Duration cost) {
    const TimePoint now = Now();
    // Each reading of a device that hangs leaves a thread behind, so those get the longest rest.
    const Duration rest =
        cost < kDeviceTimeout ? std::min(kRestFactor * cost, kMaxAge) : kRestFactor * cost;
    const Duration calm = now - stirred_;
    read_at_ = polled ? now + std::max(kTick, rest) : kNever;
    expires_ = now + (polled ? rest : std::max(kMaxAge, rest));
    if (calm >= kSettled) return;
    const TimePoint again = now + std::max(kFirstSettling, 2 * calm);
    read_at_ = std::min(read_at_, again);
    expires_ = std::min(expires_, again);
  }

  const unsigned forks_ = ForkCount();
  HostFeed feed_;
  std::atomic<int> watchers_ = 0;
  std::atomic<bool> dormant_ = false;
  std::atomic<bool> started_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<TimePoint> good_until_ = TimePoint::min();

  // These three are set before started_ is.
  Fd wake_;
  std::unique_ptr<HostSubscription> subscription_;
  std::thread thread_;

  std::mutex mutex_;  // Guards the subscription's work, and all below.
  Notices pending_;
  bool announced_ = false;
  TimePoint stirred_;  // When the ports last had cause to change.
  TimePoint read_at_ = kNever;
  TimePoint expires_ = kNever;
  TimePoint poll_at_;
};

// In a forked child its thread is missing and its sockets are the parent's, so it is left alone.
std::shared_ptr<Monitor> MakeMonitor() {
  return {new Monitor, [](const Monitor* monitor) {
            if (!monitor->inherited()) delete monitor;
          }};
}

// Without /proc, all threads are taken to share one.
ino_t NetworkNamespace() {
  // "net:[NUMBER]". To follow the link would have the kernel make and free an inode.
  std::array<char, 64> name{};
  if (readlink("/proc/thread-self/ns/net", name.data(), name.size() - 1) < 0) return 0;
  return std::strtoul(&name[std::string_view("net:[").size()], nullptr, 10);
}

class Monitored final : public HostSource {
 public:
  explicit Monitored(std::shared_ptr<const HostReader> reader) : reader_(std::move(reader)) {}

  HostResult Current() override {
    if (const Asked asked = std::exchange(just_asked, {}); asked.source == this) {
      const std::shared_ptr<Monitor> monitor = Watched(asked.network);
      if (std::shared_ptr<const Host> copy = monitor ? monitor->Copy() : nullptr) return copy;
    }
    const std::shared_ptr<Monitor> monitor = used_ ? Watched(NetworkNamespace()) : nullptr;
    return monitor ? monitor->Current() : reader_->Read();
  }

  Result<std::shared_ptr<const Latch>> NextChange() override {
    used_ = true;
    just_asked = {this, NetworkNamespace()};
    return Monitor::NextChange(MonitorOf(just_asked.network), *reader_);
  }

  std::optional<std::vector<PortEvent>> EventsBetween(
      const std::shared_ptr<const Host>& before,
      const std::shared_ptr<const Host>& after) override {
    const std::shared_ptr<Monitor> monitor = Watched(NetworkNamespace());
    return monitor ? monitor->feed().EventsBetween(before, after) : std::nullopt;
  }

 private:
  // Spares the Current() that follows a NextChange() from asking for the namespace again.
  struct Asked {
    const Monitored* source;
    ino_t network;
  };
  static inline thread_local Asked just_asked{};

  std::shared_ptr<Monitor> Watched(ino_t network) {
    std::shared_ptr<Monitor> monitor;  // It may be the last owner, so it outlives the locks.
    const NoFork no_fork;
    const std::scoped_lock lock(mutex_);
    if (const auto found = monitors_.find(network); found != monitors_.end())
      monitor = found->second.lock();
    return monitor && !monitor->inherited() && monitor->watched() ? monitor : nullptr;
  }

  std::shared_ptr<Monitor> MonitorOf(ino_t network) {
    const NoFork no_fork;
    const std::scoped_lock lock(mutex_);
    std::erase_if(monitors_, [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<Monitor> monitor = monitors_[network].lock();
    if (monitor && !monitor->inherited()) return monitor;
    monitors_[network] = monitor = MakeMonitor();
    if (network == home_) kept_ = monitor;
    return monitor;
  }

  const std::shared_ptr<const HostReader> reader_;
  const ino_t home_ = NetworkNamespace();
  std::atomic<bool> used_ = false;

  std::mutex mutex_;
  // A monitor keeps its namespace in being, so only that of home_ outlasts its latches.
  std::map<ino_t, std::weak_ptr<Monitor>> monitors_;  // Guarded by mutex_, like the next.
  std::shared_ptr<Monitor> kept_;
};

}  // namespace

std::unique_ptr<HostSource> MonitoredHostSource(std::shared_ptr<const HostReader> reader) {
  return std::make_unique<Monitored>(std::move(reader));
}

}  // namespace portcap
