#include "portcap/consumer/data/send_hold.h"

namespace portcap {

bool SendHold::Add(std::span<const ibv_send_wr> requests) {
  const std::scoped_lock lock(mutex_);
  if (outcome_) return false;
  for (const ibv_send_wr& request : requests) {
    Payload& payload = payloads_.emplace_back();
    payload.entries.assign(request.sg_list, request.sg_list + request.num_sge);
    if ((request.send_flags & IBV_SEND_INLINE) != 0) {
      ibv_sge& entry = payload.entries.front();
      // NOLINTNEXTLINE(performance-no-int-to-ptr): verbs give addresses as numbers.
      payload.inline_data = ToBytes({reinterpret_cast<const std::byte*>(entry.addr), entry.length});
      entry.addr = reinterpret_cast<std::uintptr_t>(payload.inline_data.data());
    }
    held_.emplace_back(request).sg_list = payload.entries.data();
  }
  return true;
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
  payloads_.clear();
  is_over_ = nullptr;
}

}  // namespace portcap
