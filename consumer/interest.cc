#include "portcap/consumer/interest.h"

namespace portcap {

void Interest::Clear() {
  fds.clear();
  mailboxes.clear();
  wake_after = kForever;
  generation = 0;
}

Result<bool> Interest::Sleep(Waiter& waiter) {
  for (Mailbox* box : mailboxes) {
    PORTCAP_TRY(box->Attend());
    if (box->has_mail()) return true;
    Add(box->ready_fd());
  }
  return waiter.Sleep(fds, wake_after);
}

Result<void> Interest::Seclude() {
  for (Mailbox* box : mailboxes) {
    PORTCAP_TRY(box->Seclude());
    if (box->has_mail()) WakeAfter(Duration::zero());
    Add(box->ready_fd());
  }
  mailboxes.clear();
  return {};
}

}  // namespace portcap
