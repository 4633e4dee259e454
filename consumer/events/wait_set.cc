#include "portcap/consumer/events/wait_set.h"

namespace portcap {

void WaitSet::Clear() {
  fds.Clear();
  event_queues.clear();
  wake_after = kForever;
}

Result<bool> WaitSet::Sleep(Waiter& waiter) {
  for (IdEventQueue* queue : event_queues) {
    PORTCAP_TRY(queue->MigrateToThisThread());
    if (queue->has_event()) return true;
    fds.Add(queue->ready_fd());
  }
  return waiter.Sleep(fds.numbers(), wake_after);
}

Result<void> WaitSet::UsePrivateChannel() {
  for (IdEventQueue* queue : event_queues) {
    PORTCAP_TRY(queue->UsePrivateChannel());
    if (queue->has_event()) WakeAfter(Duration::zero());
    fds.Add(queue->ready_fd(), queue->channel());
  }
  event_queues.clear();
  return {};
}

}  // namespace portcap
