#pragma once

#include <infiniband/verbs.h>

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "portcap/base/fd.h"
#include "portcap/fabric/verbs/objects.h"

namespace portcap::fabric::verbs {

// The events of a context or of a completion channel, behind a descriptor that is readable exactly
// while some wait. Thread-safe. Shared, since a thread may wait on it while its owner is destroyed.
class EventQueue : NonCopyable {
 public:
  static Result<std::shared_ptr<EventQueue>> Open();

  int fd() const { return reader_.get(); }

  // `source` is the object that the event names, or null if it needs no acknowledgement.
  void Push(const void* source, const ibv_async_event& event);

  // Waits as read(2) on the descriptor would: O_NONBLOCK, signals and cancellation all apply.
  Result<ibv_async_event> Take();

  void Acknowledge(const void* source, unsigned count);

  // Drops the source's unread events, and waits until those that were read are acknowledged.
  void Forget(const void* source);

  // The device has gone. Once the queue is empty, Take gives EIO, as on Linux.
  void HangUp();

 private:
  struct Entry {
    const void* source;
    ibv_async_event event;
  };

  EventQueue(Fd reader, Fd writer) : reader_(std::move(reader)), writer_(std::move(writer)) {}

  std::optional<ibv_async_event> Pop();
  void Signal();

  // A socket, because only a socket can be waited on as by read(2) without taking anything from it.
  const Fd reader_;
  const Fd writer_;

  std::mutex mutex_;  // Guards all below.
  std::condition_variable acknowledged_;
  std::deque<Entry> entries_;
  std::unordered_map<const void*, unsigned> unacknowledged_;
  bool signalled_ = false;  // The socket holds one byte.
};

}  // namespace portcap::fabric::verbs
