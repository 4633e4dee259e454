#include "portcap/consumer/buffer.h"

#include "portcap/consumer/data/registration.h"
#include "portcap/provider/registrable_memory.h"

namespace portcap {
namespace {

std::shared_ptr<BufferState> Allocate(std::size_t size, Access access) {
  std::shared_ptr<std::byte> storage = AllocateRegistrable(size);
  const std::span memory(storage.get(), size);
  return std::make_shared<BufferState>(memory, WritableFlags(access), std::move(storage));
}

}  // namespace

Buffer::Buffer(std::shared_ptr<BufferState> state) : state_(std::move(state)) {}

Buffer::Buffer(std::size_t size, Access access) : Buffer(Allocate(size, access)) {}

Buffer Buffer::Borrow(std::span<std::byte> memory, Access access) {
  return Buffer(std::make_shared<BufferState>(memory, WritableFlags(access)));
}

Buffer Buffer::BorrowReadOnly(ByteView memory, bool peer_may_read) {
  const std::span unwritten(const_cast<std::byte*>(memory.data()), memory.size());
  return Buffer(
      std::make_shared<BufferState>(unwritten, peer_may_read ? IBV_ACCESS_REMOTE_READ : 0));
}

Buffer::Buffer(Buffer&&) noexcept = default;

Buffer& Buffer::operator=(Buffer&& other) noexcept {
  const Buffer replaced(std::exchange(state_, std::move(other.state_)));
  return *this;
}

Buffer::~Buffer() {
  if (state_) state_->Release();
}

std::span<std::byte> Buffer::bytes() const {
  return state_ ? state_->memory() : std::span<std::byte>();
}

Slice Buffer::first(std::size_t length) const& { return slice(0, length); }

Slice Buffer::slice(std::size_t offset, std::size_t length) const& {
  Slice part;
  part.buffer_ = state_.get();
  part.offset_ = offset;
  part.length_ = length;
  return part;
}

void Buffer::Deregister() {
  if (state_) state_->RevokeAll();
}

Slice::Slice(const Buffer& buffer) : Slice(buffer.first(buffer.size())) {}

}  // namespace portcap
