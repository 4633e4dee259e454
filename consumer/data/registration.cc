#include "portcap/consumer/data/registration.h"

#include <fmt/core.h>

#include "portcap/provider/registrable_memory.h"

namespace portcap {

int WritableFlags(Access access) {
  int flags = IBV_ACCESS_LOCAL_WRITE;
  if (access == Access::kAtomic) return flags | kRemoteFlags;
  if (access == Access::kRead || access == Access::kReadWrite) flags |= IBV_ACCESS_REMOTE_READ;
  if (access == Access::kWrite || access == Access::kReadWrite) flags |= IBV_ACCESS_REMOTE_WRITE;
  return flags;
}

Error BufferHasGone() {
  return {ErrorCode::kInvalidArgument, "the buffer has been destroyed",
          "keep it until all that uses it has completed"};
}

std::shared_ptr<BufferState> BufferState::Allocate(std::size_t size, Access access,
                                                   bool registers_whole) {
  std::shared_ptr<std::byte> storage = AllocateRegistrable(size);
  BufferMemory memory = BufferMemory::Of({storage.get(), size});
  memory.registers_whole = registers_whole;
  return std::make_shared<BufferState>(memory, WritableFlags(access), std::move(storage));
}

Result<Owned<ibv_mr>> BufferState::RegisterRange(const Domain& domain, ByteRange range,
                                                 int flags) const {
  if (released_) return BufferHasGone();
  if (memory_.dmabuf) {
    return domain.RegisterDmabuf(*memory_.dmabuf, memory_.address + range.begin, range.size(),
                                 flags);
  }
  if (memory_.region == nullptr) {
    return domain.Register(memory_.bytes.subspan(range.begin, range.size()), flags);
  }
  if (memory_.region->pd == domain.pd()) return CallerOwned(memory_.region);
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = fmt::format("the buffer's MR is of another PD than this connection's on {}",
                                    domain.pd()->context->device->name),
               .remedy = "register it with qp()->pd, or give its PD in own_verbs"};
}

// Under the lock.
template <typename... Arguments>
std::shared_ptr<Registration> BufferState::Enter(const Key& key, Arguments&&... arguments) {
  // Nothing may throw once it exists, since its destructor takes the lock.
  Registrations entry{{key, nullptr}};
  auto made = std::make_shared<Registration>(shared_from_this(), key.range,
                                             std::forward<Arguments>(arguments)...);
  entry.begin()->second = made.get();
  made->place_ = live_.insert(entry.extract(entry.begin()));
  made->storage_ = storage_;
  return made;
}

Result<std::shared_ptr<Registration>> BufferState::Register(
    const std::shared_ptr<const Domain>& domain, ByteRange range, int flags, Sharing sharing) {
  const Key key{true, domain->pd(), range, flags, sharing};
  const std::scoped_lock lock(mutex_);
  if (sharing == Sharing::kWithinPd) {
    for (auto [same, last] = live_.equal_range(key); same != last; ++same) {
      if (std::shared_ptr<Registration> found = same->second->weak_from_this().lock()) return found;
    }
  }
  return Enter(key, domain, PORTCAP_TRY(RegisterRange(*domain, range, flags)));
}

Result<std::shared_ptr<Registration>> BufferState::AddWindow(
    const std::shared_ptr<const Domain>& domain, std::shared_ptr<Registration> region,
    ByteRange range) {
  Owned<ibv_mw> window = PORTCAP_TRY(domain->AllocateWindow());
  const std::scoped_lock lock(mutex_);
  return Enter({false, domain->pd(), range, 0, Sharing::kExclusive}, domain, std::move(window),
               std::move(region));
}

void BufferState::RevokeAll() {
  const std::scoped_lock lock(mutex_);
  while (!live_.empty()) live_.begin()->second->RevokeLocked();
}

BufferState::Retention BufferState::Retain() {
  const std::scoped_lock lock(mutex_);
  ++retentions_;
  return Retention(this);
}

void BufferState::EndRetention::operator()(BufferState* buffer) const {
  const std::scoped_lock lock(buffer->mutex_);
  if (--buffer->retentions_ == 0 && std::exchange(buffer->release_is_due_, false))
    buffer->ReleaseLocked();
}

void BufferState::Release() {
  const std::scoped_lock lock(mutex_);
  release_is_due_ = storage_ && retentions_ > 0;
  if (!release_is_due_) ReleaseLocked();
}

void BufferState::ReleaseLocked() {
  released_ = true;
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

Registration::Registration(std::shared_ptr<BufferState> buffer, ByteRange range,
                           std::shared_ptr<const Domain> domain, Owned<ibv_mw> window,
                           std::shared_ptr<Registration> parent)
    : buffer_(std::move(buffer)),
      range_(range),
      lkey_(parent->lkey_),
      rkey_(ibv_inc_rkey(window->rkey)),
      parent_(std::move(parent)),
      domain_(std::move(domain)),
      window_(std::move(window)) {}

ibv_send_wr Registration::BindRequest(int flags) const {
  ibv_send_wr request{.opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED};
  request.bind_mw = {.mw = window_.get(),
                     .rkey = rkey_,
                     .bind_info = {.mr = parent_->region_.get(),
                                   .addr = buffer_->memory().address + range_.begin,
                                   .length = range_.size(),
                                   .mw_access_flags = static_cast<unsigned>(flags & kRemoteFlags)}};
  return request;
}

void Registration::Revoke() {
  const std::scoped_lock lock(buffer_->mutex_);
  if (!revoked()) RevokeLocked();
}

void Registration::RevokeLocked() {
  revoked_ = true;
  buffer_->live_.erase(place_);
  window_.reset();
  region_.reset();
  domain_.reset();
  storage_.reset();
}

void Registration::RemoveSender() {
  if (--senders_ == 0 && buffer_->released_) Revoke();
}

}  // namespace portcap
