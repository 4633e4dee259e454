#include "portcap/consumer/events/wait_set.h"

namespace portcap {

void WaitSet::Clear() {
  fds.clear();
  event_queues.clear();
  wake_after = kForever;
  generation = 0;
}

Result<bool> WaitSet::Sleep(Waiter& waiter) {
  for (IdEventQueue* queue : event_queues) {
    PORTCAP_TRY(queue->MigrateToThisThread());
    if (queue->has_event()) return true;
    Add(queue->ready_fd());
  }
  return waiter.Sleep(fds, wake_after);
}

Result<void> WaitSet::UsePrivateChannel() {
  for (IdEventQueue* queue : event_queues) {
    PORTCAP_TRY(queue->UsePrivateChannel());
    if (queue->has_event()) WakeAfter(Duration::zero());
    Add(queue->ready_fd());
  }
  event_queues.clear();
  return {};
}

}  // namespace portcap
