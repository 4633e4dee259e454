#include "portcap/consumer/data/cq_set.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

namespace portcap {

Result<std::shared_ptr<CqSet>> CqSet::Create(std::shared_ptr<const Domain> domain,
                                             bool with_channel, int first_size) {
  std::shared_ptr<CqSet> set(new CqSet(std::move(domain), first_size));
  if (with_channel) set->channel_ = PORTCAP_TRY(set->domain_->CreateCompletionChannel());
  if (set->event_fd() >= 0 && fcntl(set->event_fd(), F_SETFL, O_NONBLOCK) != 0) {
    return SystemError("make a completion channel non-blocking", errno);
  }
  return set;
}

Result<CqSet::Share> CqSet::Reserve(int entries) {
  auto cq =
      std::ranges::find_if(cqs_, [&](const Cq& each) { return each.free_entries_ >= entries; });
  if (cq == cqs_.end()) {
    int size = entries;
    if (next_size_ > entries)
      size = std::max(entries, std::min(next_size_, domain_->attributes().max_cqe));
    cq = cqs_.emplace(cq, PORTCAP_TRY(domain_->CreateCq(size, channel_.get())), size);
    // Drivers round a size up to one less than a power of two.
    constexpr int kLargest = (1 << 20) - 1;
    next_size_ = std::min(4 * next_size_ + 3, kLargest);
  }
  cq->free_entries_ -= entries;
  return Share(&*cq, {entries});
}

void CqSet::ExpectEvents() {
  for (Cq& cq : cqs_) cq.expects_event_ = cq.armed_;
}

Result<void> CqSet::TakeEvents() {
  while (std::ranges::any_of(cqs_, &Cq::expects_event_)) {
    ibv_cq* notified = nullptr;
    void* user = nullptr;
    if (domain_->verbs().get_cq_event(channel_.get(), &notified, &user) != 0) {
      if (errno != EAGAIN && event_fd() >= 0) return SystemError("read a completion event", errno);
      // Without an event they are still armed.
      for (Cq& cq : cqs_) cq.expects_event_ = false;
      break;
    }
    domain_->verbs().ack_cq_events(notified, 1);
    for (Cq& cq : cqs_) {
      if (cq.get() == notified) cq.armed_ = cq.expects_event_ = false;
    }
  }
  return {};
}

Result<void> CqSet::Arm() {
  if (!channel_) return {};
  PORTCAP_TRY(TakeEvents());
  for (Cq& cq : cqs_) {
    if (cq.armed_) continue;
    if (const int os_error = ibv_req_notify_cq(cq.get(), 0)) {
      return SystemError("arm the completion queue", os_error);
    }
    cq.armed_ = true;
  }
  return {};
}

}  // namespace portcap
