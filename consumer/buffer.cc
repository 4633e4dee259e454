#include "portcap/consumer/buffer.h"

#include "portcap/consumer/data/registration.h"

namespace portcap {

Buffer::Buffer(std::shared_ptr<BufferState> state)
    : state_(std::move(state)), whole_(state_.get(), 0, state_->memory().size) {}

Buffer::Buffer(std::size_t size, Access access) : Buffer(BufferState::Allocate(size, access)) {}

Buffer Buffer::Borrow(std::span<std::byte> memory, Access access) {
  return Buffer(std::make_shared<BufferState>(BufferMemory::Of(memory), WritableFlags(access)));
}

Buffer Buffer::BorrowReadOnly(ByteView memory, bool peer_may_read) {
  const std::span unwritten(const_cast<std::byte*>(memory.data()), memory.size());
  return Buffer(std::make_shared<BufferState>(BufferMemory::Of(unwritten),
                                              peer_may_read ? IBV_ACCESS_REMOTE_READ : 0));
}

Buffer Buffer::BorrowDmabuf(int fd, std::uint64_t offset, std::size_t size, Access access) {
  const BufferMemory memory{.address = offset, .size = size, .dmabuf = fd};
  return Buffer(std::make_shared<BufferState>(memory, WritableFlags(access)));
}

Buffer Buffer::BorrowRegistered(ibv_mr& region) {
  BufferMemory memory = BufferMemory::Of({static_cast<std::byte*>(region.addr), region.length});
  memory.region = &region;
  memory.registers_whole = true;
  return Buffer(std::make_shared<BufferState>(memory, IBV_ACCESS_LOCAL_WRITE));
}

Buffer::Buffer(Buffer&& other) noexcept
    : state_(std::move(other.state_)), whole_(std::exchange(other.whole_, {})) {}

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  Buffer replaced(std::move(other));
  std::swap(state_, replaced.state_);
  std::swap(whole_, replaced.whole_);
  return *this;
}

Buffer::~Buffer() {
  if (state_) state_->Release();
}

std::span<std::byte> Buffer::bytes() const {
  return state_ ? state_->memory().bytes : std::span<std::byte>();
}

Slice Buffer::first(std::size_t length) const& { return slice(0, length); }

Slice Buffer::slice(std::size_t offset, std::size_t length) const& {
  return {state_.get(), offset, length};
}

void Buffer::Deregister() {
  if (state_) state_->RevokeAll();
}

}  // namespace portcap
