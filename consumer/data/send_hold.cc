#include "portcap/consumer/data/send_hold.h"

namespace portcap {

bool SendHold::Add(std::span<const SendRequest> requests) {
  const std::scoped_lock lock(mutex_);
  if (!outcome_) held_.insert(held_.end(), requests.begin(), requests.end());
  return !outcome_;
}

bool SendHold::empty() const {
  const std::scoped_lock lock(mutex_);
  return held_.empty();
}

void SendHold::ReleaseWhen(std::function<bool()> is_over) {
  const std::scoped_lock lock(mutex_);
  is_over_ = std::move(is_over);
}

std::optional<int> SendHold::Poll() {
  const std::scoped_lock lock(mutex_);
  if (!outcome_ && is_over_ && is_over_()) ReleaseLocked();
  return outcome_;
}

int SendHold::Release() {
  const std::scoped_lock lock(mutex_);
  if (!outcome_) ReleaseLocked();
  return *outcome_;
}

void SendHold::Abandon() {
  const std::scoped_lock lock(mutex_);
  held_.clear();
  if (!outcome_) ReleaseLocked();
}

void SendHold::ReleaseLocked() {
  outcome_ = held_.empty() ? 0 : PostChain(qp_, held_).os_error;
  held_ = {};
  is_over_ = nullptr;
}

}  // namespace portcap
