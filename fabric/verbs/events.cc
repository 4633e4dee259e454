#include "portcap/fabric/verbs/events.h"

#include <sys/socket.h>

#include "portcap/base/blocking_io.h"
#include "portcap/fabric/verbs/lock.h"

namespace portcap::fabric::verbs {

Result<std::shared_ptr<EventQueue>> EventQueue::Open() {
  auto [reader, writer] = PORTCAP_TRY(MakeSocketPair());
  const auto destroy = [](const EventQueue* queue) {
    const NoCancel no_cancel;  // The last holder may be any thread that waited.
    delete queue;
  };
  return std::shared_ptr<EventQueue>(new EventQueue(std::move(reader), std::move(writer)), destroy);
}

void EventQueue::Push(const void* source, const ibv_async_event& event) {
  const Lock lock(mutex_);
  entries_.push_back({source, event});
  Signal();
}

Result<ibv_async_event> EventQueue::Take() {
  pthread_testcancel();
  while (true) {
    if (const auto event = Pop()) return *event;
    char byte = 0;
    const ssize_t size = recv(reader_.get(), &byte, 1, MSG_PEEK);
    if (size <= 0) return Errno(size == 0 ? EIO : errno);
  }
}

std::optional<ibv_async_event> EventQueue::Pop() {
  const Lock lock(mutex_);
  if (entries_.empty()) return std::nullopt;
  const Entry entry = entries_.front();
  entries_.pop_front();
  if (entry.source != nullptr) ++unacknowledged_[entry.source];
  Signal();
  return entry.event;
}

void EventQueue::Acknowledge(const void* source, unsigned count) {
  const Lock lock(mutex_);
  const auto found = unacknowledged_.find(source);
  if (found == unacknowledged_.end()) return;
  if (found->second > count) {
    found->second -= count;
    return;
  }
  unacknowledged_.erase(found);
  acknowledged_.notify_all();
}

void EventQueue::Forget(const void* source) {
  Lock lock(mutex_);
  std::erase_if(entries_, [source](const Entry& entry) { return entry.source == source; });
  Signal();
  acknowledged_.wait(lock, [&] { return !unacknowledged_.contains(source); });
}

void EventQueue::HangUp() { shutdown(writer_.get(), SHUT_RDWR); }

void EventQueue::Signal() {
  if (signalled_ != entries_.empty()) return;
  signalled_ = !signalled_;
  char byte = 0;
  if (signalled_) {
    send(writer_.get(), &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
  } else {
    recv(reader_.get(), &byte, 1, MSG_DONTWAIT);
  }
}

}  // namespace portcap::fabric::verbs
