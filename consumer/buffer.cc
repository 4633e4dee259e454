#include "portcap/consumer/buffer.h"

#include <endian.h>
#include <fmt/core.h>

#include <atomic>
#include <forward_list>
#include <mutex>

#include "portcap/provider/domain.h"

namespace portcap {
namespace {

constexpr std::size_t kLongestRequest = std::size_t{1} << 31;  // InfiniBand's limit.
constexpr int kRemote = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;

int FlagsOf(Access access) {
  int flags = IBV_ACCESS_LOCAL_WRITE;
  if (access == Access::kRead || access == Access::kReadWrite) flags |= IBV_ACCESS_REMOTE_READ;
  if (access == Access::kWrite || access == Access::kReadWrite) flags |= IBV_ACCESS_REMOTE_WRITE;
  return flags;
}

Error Misused(std::string cause, std::string remedy) {
  return {ErrorCode::kInvalidArgument, std::move(cause), std::move(remedy)};
}

}  // namespace

std::array<std::byte, RemoteAddress::kEncodedSize> RemoteAddress::Encode() const {
  std::array<std::byte, kEncodedSize> bytes{};
  std::ranges::copy(BytesOf(htobe64(address)), bytes.begin());
  std::ranges::copy(BytesOf(htobe32(key)), bytes.begin() + sizeof address);
  return bytes;
}

Result<RemoteAddress> RemoteAddress::Decode(ByteView bytes) {
  if (bytes.size() < kEncodedSize) {
    return Misused(fmt::format("a remote address takes {} bytes, and there are {}", kEncodedSize,
                               bytes.size()),
                   "have the peer send all that Encode gives");
  }
  return RemoteAddress{be64toh(Load<std::uint64_t>(bytes)),
                       be32toh(Load<std::uint32_t>(bytes.subspan(sizeof address)))};
}

struct Buffer::State {
  struct Registration {
    std::shared_ptr<const Domain> domain;
    int flags;
    Owned<ibv_mr> region;
    const Registration* older;
  };

  // Takes no lock, since every request comes here.
  const ibv_mr* Find(const Domain& domain, int wanted) const {
    for (const Registration* at = newest.load(std::memory_order_acquire); at != nullptr;
         at = at->older) {
      if (at->domain->pd() == domain.pd() && at->flags == wanted) return at->region.get();
    }
    return nullptr;
  }

  Bytes owned;
  std::span<std::byte> memory;
  int flags = 0;

  std::mutex mutex;
  std::forward_list<Registration> registrations;  // Guarded by mutex. An entry never changes.
  std::atomic<const Registration*> newest = nullptr;
};

Buffer::Buffer(std::unique_ptr<State> state) : state_(std::move(state)) {}

Buffer::Buffer(std::size_t size, Access access) : Buffer(Borrow({}, access)) {
  state_->owned.resize(size);
  state_->memory = state_->owned;
}

Buffer Buffer::Borrow(std::span<std::byte> memory, Access access) {
  Buffer buffer(std::make_unique<State>());
  buffer.state_->memory = memory;
  buffer.state_->flags = FlagsOf(access);
  return buffer;
}

Buffer Buffer::BorrowReadOnly(ByteView memory, bool peer_may_read) {
  Buffer buffer = Borrow({const_cast<std::byte*>(memory.data()), memory.size()});
  buffer.state_->flags = peer_may_read ? IBV_ACCESS_REMOTE_READ : 0;
  return buffer;
}

Buffer::Buffer(Buffer&&) noexcept = default;
Buffer& Buffer::operator=(Buffer&&) noexcept = default;
Buffer::~Buffer() = default;

std::span<std::byte> Buffer::bytes() const {
  return state_ ? state_->memory : std::span<std::byte>();
}

Slice Buffer::first(std::size_t length) const { return slice(0, length); }

Slice Buffer::slice(std::size_t offset, std::size_t length) const {
  Slice part;
  part.buffer_ = state_.get();
  part.offset_ = offset;
  part.length_ = length;
  return part;
}

void Buffer::Deregister() {
  if (!state_) return;
  state_->newest = nullptr;
  state_->registrations.clear();
}

Slice::Slice(const Buffer& buffer) : Slice(buffer.first(buffer.size())) {}

std::uint64_t Slice::address() const {
  return reinterpret_cast<std::uintptr_t>(buffer_->memory.data()) + offset_;
}

bool Slice::IsWithinBuffer() const {
  const std::size_t size = buffer_ != nullptr ? buffer_->memory.size() : 0;
  return size > 0 && offset_ <= size && length_ <= size - offset_;
}

Result<const ibv_mr*> Slice::Register(const std::shared_ptr<const Domain>& domain,
                                      int access) const {
  if (!IsWithinBuffer()) {
    const std::size_t size = buffer_ != nullptr ? buffer_->memory.size() : 0;
    return Misused(
        fmt::format("{} bytes at offset {} are not within a buffer of {}", length_, offset_, size),
        "take a smaller slice, or a larger buffer");
  }
  if ((access & ~buffer_->flags & IBV_ACCESS_LOCAL_WRITE) != 0) {
    return Misused("a read-only buffer cannot be filled", "use one that can be written");
  }
  // More access takes a registration of its own, whose key Remote never gives out.
  const int flags = buffer_->flags | access;
  if (const ibv_mr* region = buffer_->Find(*domain, flags)) return region;

  const std::scoped_lock lock(buffer_->mutex);
  if (const ibv_mr* region = buffer_->Find(*domain, flags)) return region;
  Owned<ibv_mr> region = PORTCAP_TRY(domain->Register(buffer_->memory, flags));
  buffer_->registrations.push_front({domain, flags, std::move(region), buffer_->newest});
  buffer_->newest = &buffer_->registrations.front();
  return buffer_->registrations.front().region.get();
}

Result<ibv_sge> Slice::Local(const std::shared_ptr<const Domain>& domain, int access) const {
  if (length_ == 0) return ibv_sge{};
  if (length_ > kLongestRequest) {
    return Misused(fmt::format("a request of {} bytes is too long", length_),
                   fmt::format("split it into parts of at most {}", kLongestRequest));
  }
  const ibv_mr* region = PORTCAP_TRY(Register(domain, access));
  return ibv_sge{address(), static_cast<std::uint32_t>(length_), region->lkey};
}

ibv_sge Slice::FindLocal(const Domain& domain, int access) const {
  const ibv_mr* region = IsWithinBuffer() && length_ <= kLongestRequest
                             ? buffer_->Find(domain, buffer_->flags | access)
                             : nullptr;
  if (region == nullptr) return {};
  return {address(), static_cast<std::uint32_t>(length_), region->lkey};
}

Result<RemoteAddress> Slice::Remote(const std::shared_ptr<const Domain>& domain) const {
  if (IsWithinBuffer() && (buffer_->flags & kRemote) == 0) {
    return Misused("the buffer allows the peer nothing", "make it with an Access such as kRead");
  }
  const ibv_mr* region = PORTCAP_TRY(Register(domain, 0));
  return RemoteAddress{address(), region->rkey};
}

}  // namespace portcap
