#include "portcap/consumer/keeper.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>

#include "portcap/base/thread/fork.h"
#include "portcap/base/thread/quiet_thread.h"

namespace portcap {

struct Keeper::Shelf {
  using Things = std::map<std::shared_ptr<const void>, TimePoint>;

  std::mutex mutex;  // Guards all below.
  std::condition_variable changed;
  Things kept_until;
  TimePoint next_look;
  bool tended = false;
  bool closing = false;
};

Keeper::Keeper() : shelf_(std::make_shared<Shelf>()) {}

Keeper::~Keeper() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(shelf_->mutex);
    shelf_->closing = true;
  }
  shelf_->changed.notify_one();
  // What it has just let go of may have been our own last owner.
  if (thread_.get_id() == std::this_thread::get_id()) {
    thread_.detach();
  } else {
    thread_.join();
  }
}

void Keeper::Keep(std::shared_ptr<const void> thing, Duration time) {
  if (time <= Duration::zero()) return;
  const TimePoint now = RealClock().Now();
  const TimePoint until = now + std::min(time, TimePoint::max() - now);
  const std::scoped_lock lock(shelf_->mutex);
  if (!shelf_->tended) {
    if (thread_.joinable()) thread_.join();
    Result<std::thread> thread = StartQuietThread([shelf = shelf_] { Tend(*shelf); });
    if (!thread) return;
    thread_ = *std::move(thread);
    shelf_->tended = true;
  }
  shelf_->kept_until[std::move(thing)] = until;
  if (until < shelf_->next_look) shelf_->changed.notify_one();
}

void Keeper::Tend(Shelf& shelf) {
  std::unique_lock lock(shelf.mutex);
  while (!shelf.kept_until.empty()) {
    const auto first =
        std::ranges::min_element(shelf.kept_until, {}, &Shelf::Things::value_type::second);
    shelf.next_look = first->second;
    if (!shelf.closing && RealClock().Now() < shelf.next_look) {
      shelf.changed.wait_until(lock, shelf.next_look);
      continue;
    }
    // Closing a device takes a while, and others need not wait for it.
    auto due = shelf.kept_until.extract(first);
    lock.unlock();
    {
      const NoFork no_fork;
      due = {};
    }
    lock.lock();
  }
  shelf.tended = false;
}

}  // namespace portcap
