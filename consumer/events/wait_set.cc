#include "portcap/consumer/events/wait_set.h"

namespace portcap {

void WaitSet::Clear() {
  fds.clear();
  event_queues.clear();
  wake_after = kForever;
  generation = 0;
}

Result<bool> WaitSet::Sleep(Waiter& waiter) {
  for (IdEventQueue* box : event_queues) {
    PORTCAP_TRY(box->MigrateToThisThread());
    if (box->has_event()) return true;
    Add(box->ready_fd());
  }
  return waiter.Sleep(fds, wake_after);
}

Result<void> WaitSet::UsePrivateChannel() {
  for (IdEventQueue* box : event_queues) {
    PORTCAP_TRY(box->UsePrivateChannel());
    if (box->has_event()) WakeAfter(Duration::zero());
    Add(box->ready_fd());
  }
  event_queues.clear();
  return {};
}

}  // namespace portcap
