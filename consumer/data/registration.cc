#include "portcap/consumer/data/registration.h"

namespace portcap {

int WritableFlags(Access access) {
  int flags = IBV_ACCESS_LOCAL_WRITE;
  if (access == Access::kRead || access == Access::kReadWrite) flags |= IBV_ACCESS_REMOTE_READ;
  if (access == Access::kWrite || access == Access::kReadWrite) flags |= IBV_ACCESS_REMOTE_WRITE;
  return flags;
}

Result<std::shared_ptr<Registration>> BufferState::Register(
    const std::shared_ptr<const Domain>& domain, ByteRange range, int flags, Sharing sharing) {
  const Key key{domain->pd(), range, flags, sharing};
  const std::scoped_lock lock(mutex_);
  if (sharing == Sharing::kWithinPd) {
    for (auto [same, last] = live_.equal_range(key); same != last; ++same) {
      if (std::shared_ptr<Registration> found = same->second->weak_from_this().lock()) return found;
    }
  }
  Owned<ibv_mr> region =
      PORTCAP_TRY(domain->Register(memory_.subspan(range.begin, range.size()), flags));
  // Nothing may throw once it exists, since its destructor takes the lock.
  Registrations entry{{key, nullptr}};
  auto made = std::make_shared<Registration>(shared_from_this(), range, domain, std::move(region));
  entry.begin()->second = made.get();
  made->place_ = live_.insert(entry.extract(entry.begin()));
  made->storage_ = storage_;
  return made;
}

void BufferState::RevokeAll() {
  const std::scoped_lock lock(mutex_);
  while (!live_.empty()) live_.begin()->second->RevokeLocked();
}

void BufferState::Release() {
  released_ = true;
  const std::scoped_lock lock(mutex_);
  for (auto next = live_.begin(); next != live_.end();) {
    Registration& registration = *next++->second;
    if (!storage_ || registration.senders_ == 0) registration.RevokeLocked();
  }
  storage_.reset();
}

Registration::Registration(std::shared_ptr<BufferState> buffer, ByteRange range,
                           std::shared_ptr<const Domain> domain, Owned<ibv_mr> region)
    : buffer_(std::move(buffer)),
      range_(range),
      lkey_(region->lkey),
      rkey_(region->rkey),
      domain_(std::move(domain)),
      region_(std::move(region)) {}

void Registration::Revoke() {
  const std::scoped_lock lock(buffer_->mutex_);
  if (!revoked()) RevokeLocked();
}

void Registration::RevokeLocked() {
  revoked_ = true;
  buffer_->live_.erase(place_);
  region_.reset();
  domain_.reset();
  storage_.reset();
}

void Registration::RemoveSender() {
  if (--senders_ == 0 && buffer_->released_) Revoke();
}

}  // namespace portcap
