#include "portcap/fabric/hub/framed_socket.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

namespace portcap::fabric::hub {
namespace {

constexpr int kWantedSocketBuffer = 1 << 20;  // The kernel grants up to net.core.wmem_max.
constexpr std::size_t kMaxPartsInWrite = 192;
constexpr std::size_t kReadAhead = std::size_t{8} << 10;

thread_local FramedSocket* being_served = nullptr;

// The ancillary data that passes one descriptor. It starts as a cmsghdr does.
struct Enclosure {
  std::size_t length = CMSG_LEN(sizeof(int));
  int level = SOL_SOCKET;
  int type = SCM_RIGHTS;
  int descriptor = -1;
};
static_assert(sizeof(Enclosure) == CMSG_SPACE(sizeof(int)));

iovec IovecOf(ByteView bytes) { return {const_cast<std::byte*>(bytes.data()), bytes.size()}; }

}  // namespace

Result<sockaddr_un> SocketAddressOf(const std::filesystem::path& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::string& text = path.native();
  if (text.empty() || text.size() >= sizeof address.sun_path) {
    return Error{ErrorCode::kInvalidArgument,
                 fmt::format("the socket path \"{}\" has {} bytes, and must have 1 to {}", text,
                             text.size(), sizeof address.sun_path - 1),
                 "put the socket in a directory with a short name, such as /tmp", ENAMETOOLONG};
  }
  std::ranges::copy(text, address.sun_path);
  return address;
}

FramedSocket::FramedSocket(Fd socket, const Poller& poller, FrameLimits limits)
    : socket_(std::move(socket)), poller_(poller), limits_(limits) {
  setsockopt(socket_.get(), SOL_SOCKET, SO_SNDBUF, &kWantedSocketBuffer, sizeof(int));
}

// Closing would not do if a forked child had a copy of the descriptor.
FramedSocket::~FramedSocket() {
  poller_.Remove(socket_.get());
  Break();
}

void FramedSocket::Send(Frame frame) {
  const Sizes sizes{static_cast<std::uint32_t>(frame.fields.size()),
                    static_cast<std::uint32_t>(frame.content.size())};
  const std::scoped_lock lock(mutex_);
  if (finished_) return;
  ++frames_sent_;
  backlog_ += queue_.emplace_back(Outgoing{sizes, std::move(frame)}).weight();
  if (full_) return;
  if (being_served == nullptr || &being_served->poller_ != &poller_) return Flush();
  std::vector<FramedSocket*>& later = being_served->to_flush_;
  if (std::ranges::find(later, this) == later.end()) later.push_back(this);
}

void FramedSocket::Drain() {
  if (backlog_ == 0) return;
  const std::scoped_lock lock(mutex_);
  for (Flush(); !queue_.empty(); Flush()) {
    pollfd room{.fd = socket_.get(), .events = POLLOUT};
    (void)poll(&room, 1, -1);
  }
}

bool FramedSocket::PeerHasGone() const {
  pollfd state{.fd = socket_.get(), .events = POLLRDHUP};
  return poll(&state, 1, 0) > 0;
}

void FramedSocket::Enclose(int descriptor) {
  const std::scoped_lock lock(mutex_);
  enclosed_ = descriptor;
}

bool FramedSocket::Serve(std::uint32_t events, const std::function<bool(Frame)>& take) {
  if ((events & EPOLLOUT) != 0) {
    const std::scoped_lock lock(mutex_);
    Flush();
  }
  if (events == EPOLLOUT) return true;

  being_served = this;
  const bool open = Receive(take);
  being_served = nullptr;
  for (FramedSocket* pipe : to_flush_) {
    const std::scoped_lock lock(pipe->mutex_);
    pipe->Flush();
  }
  to_flush_.clear();
  return open;
}

void FramedSocket::Finish() {
  const std::scoped_lock lock(mutex_);
  finished_ = true;
  Flush();
}

void FramedSocket::Break() {
  const std::scoped_lock lock(mutex_);
  Discard();
  shutdown(socket_.get(), SHUT_RDWR);
}

void FramedSocket::Flush() {
  while (!queue_.empty() && WriteSome()) {
  }
  if (full_ != !queue_.empty()) {
    full_ = !full_;
    poller_.Modify(socket_.get(), full_ ? EPOLLIN | EPOLLOUT : EPOLLIN);
  }
  if (finished_ && queue_.empty()) shutdown(socket_.get(), SHUT_WR);
}

// True if the socket took all that it was offered.
bool FramedSocket::WriteSome() {
  std::array<iovec, kMaxPartsInWrite> parts;
  msghdr message{.msg_iov = parts.data()};
  std::size_t skip = written_;
  std::size_t offered = 0;
  for (const Outgoing& outgoing : queue_) {
    if (message.msg_iovlen + outgoing.parts().size() > parts.size()) break;
    for (const ByteView part : outgoing.parts()) {
      const std::size_t skipped = std::min(skip, part.size());
      skip -= skipped;
      offered += part.size() - skipped;
      if (skipped < part.size()) parts[message.msg_iovlen++] = IovecOf(part.subspan(skipped));
    }
  }
  Enclosure enclosure{.descriptor = std::exchange(enclosed_, -1)};
  if (enclosure.descriptor >= 0) {
    message.msg_control = &enclosure;
    message.msg_controllen = sizeof enclosure;
  }
  const auto sent =
      TEMP_FAILURE_RETRY(sendmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL));
  if (sent < 0) {
    if (enclosure.descriptor >= 0) return WriteSome();
    // What the peer sent before it went is still to be read.
    if (errno != EAGAIN) Discard();
    return false;
  }
  written_ += static_cast<std::size_t>(sent);
  for (; !queue_.empty() && written_ >= queue_.front().size(); queue_.pop_front()) {
    written_ -= queue_.front().size();
    backlog_ -= queue_.front().weight();
  }
  return static_cast<std::size_t>(sent) == offered;
}

void FramedSocket::Discard() {
  finished_ = true;
  queue_.clear();
  backlog_ = 0;
}

// One read takes the rest of a large part straight to its place, and many small frames after it.
bool FramedSocket::Receive(const std::function<bool(Frame)>& take) {
  std::array<std::byte, kReadAhead> ahead;
  std::array parts{IovecOf(Missing()), iovec{ahead.data(), ahead.size()}};
  msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  Enclosure enclosure;
  if (limits_.descriptor) {
    message.msg_control = &enclosure;
    message.msg_controllen = enclosure.length;
  }
  const auto got =
      TEMP_FAILURE_RETRY(recvmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC));
  if (got <= 0) return got < 0 && errno == EAGAIN;
  if (message.msg_controllen > 0) received_ = Fd(enclosure.descriptor);

  const std::size_t in_place = std::min(static_cast<std::size_t>(got), parts[0].iov_len);
  ByteView rest(ahead.data(), static_cast<std::size_t>(got) - in_place);
  if (!Advance(in_place, take)) return false;
  while (!rest.empty()) {
    const std::size_t count = std::min(rest.size(), Missing().size());
    std::memcpy(Missing().data(), rest.data(), count);
    rest = rest.subspan(count);
    if (!Advance(count, take)) return false;
  }
  return true;
}

std::span<std::byte> FramedSocket::Missing() {
  if (part_ == Part::kSizes) return WritableBytesOf(sizes_).subspan(filled_);
  if (part_ == Part::kFields) return std::span(frame_.fields).subspan(filled_);
  return std::span(frame_.content).subspan(filled_);
}

bool FramedSocket::Advance(std::size_t count, const std::function<bool(Frame)>& take) {
  for (filled_ += count; Missing().empty(); filled_ = 0) {
    if (part_ == Part::kSizes) {
      if (sizes_[0] > limits_.fields || sizes_[1] > limits_.content) return false;
      frame_ = {Bytes(sizes_[0]), PacketBuffer(sizes_[1])};
      part_ = Part::kFields;
    } else if (part_ == Part::kFields) {
      part_ = Part::kContent;
    } else {
      part_ = Part::kSizes;
      if (!take(std::move(frame_))) return false;
    }
  }
  return true;
}

}  // namespace portcap::fabric::hub
