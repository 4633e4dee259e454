#include "portcap/fabric/hub/pipe.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

namespace portcap::fabric::hub {
namespace {

constexpr int kWantedSocketBuffer = 1 << 20;  // The kernel grants up to net.core.wmem_max.
constexpr std::size_t kMostPartsInWrite = 192;
constexpr std::size_t kReadAhead = std::size_t{8} << 10;

thread_local Pipe* being_served = nullptr;

// The ancillary data that passes one descriptor. It starts as a cmsghdr does.
struct Enclosure {
  std::size_t length = CMSG_LEN(sizeof(int));
  int level = SOL_SOCKET;
  int type = SCM_RIGHTS;
  int descriptor = -1;
};
static_assert(sizeof(Enclosure) == CMSG_SPACE(sizeof(int)));

iovec IovecOf(ByteView bytes) { return {const_cast<std::byte*>(bytes.data()), bytes.size()}; }

int Control(const Fd& epoll, int operation, int fd, std::uint32_t events) {
  epoll_event event{.events = events, .data = {.u64 = 0}};
  event.data.fd = fd;
  return epoll_ctl(epoll.get(), operation, fd, &event);
}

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

Result<Poller> Poller::Create() {
  Fd epoll(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll) return SystemError("make an epoll instance", errno);
  return Poller(std::move(epoll));
}

Result<void> Poller::Add(int fd, std::uint32_t events) const {
  if (Control(epoll_, EPOLL_CTL_ADD, fd, events) == 0) return {};
  return SystemError("watch a socket of the fabric", errno);
}

// These two allocate nothing, so they fail only for what is not being watched.
void Poller::Modify(int fd, std::uint32_t events) const {
  Control(epoll_, EPOLL_CTL_MOD, fd, events);
}

void Poller::Remove(int fd) const { Control(epoll_, EPOLL_CTL_DEL, fd, 0); }

std::span<const epoll_event> Poller::Wait(std::span<epoll_event> room) const {
  const auto count =
      TEMP_FAILURE_RETRY(epoll_wait(epoll_.get(), room.data(), static_cast<int>(room.size()), -1));
  return room.first(count > 0 ? static_cast<std::size_t>(count) : 0);
}

Pipe::Pipe(Fd socket, const Poller& poller, FrameLimits limits)
    : socket_(std::move(socket)), poller_(poller), limits_(limits) {
  setsockopt(socket_.get(), SOL_SOCKET, SO_SNDBUF, &kWantedSocketBuffer, sizeof(int));
}

// Closing would not do if a forked child had a copy of the descriptor.
Pipe::~Pipe() {
  poller_.Remove(socket_.get());
  Break();
}

void Pipe::Send(Frame frame) {
  const Sizes sizes{static_cast<std::uint32_t>(frame.fields.size()),
                    static_cast<std::uint32_t>(frame.content.size())};
  const std::scoped_lock lock(mutex_);
  if (finished_) return;
  backlog_ += queue_.emplace_back(Outgoing{sizes, std::move(frame)}).weight();
  if (full_) return;
  if (being_served == nullptr || &being_served->poller_ != &poller_) return Flush();
  std::vector<Pipe*>& later = being_served->to_flush_;
  if (std::ranges::find(later, this) == later.end()) later.push_back(this);
}

void Pipe::Enclose(int descriptor) {
  const std::scoped_lock lock(mutex_);
  enclosed_ = descriptor;
}

bool Pipe::Serve(std::uint32_t events, const std::function<bool(Frame)>& take) {
  if ((events & EPOLLOUT) != 0) {
    const std::scoped_lock lock(mutex_);
    Flush();
  }
  if (events == EPOLLOUT) return true;

  being_served = this;
  const bool open = Receive(take);
  being_served = nullptr;
  for (Pipe* pipe : to_flush_) {
    const std::scoped_lock lock(pipe->mutex_);
    pipe->Flush();
  }
  to_flush_.clear();
  return open;
}

void Pipe::Finish() {
  const std::scoped_lock lock(mutex_);
  finished_ = true;
  Flush();
}

void Pipe::Break() {
  const std::scoped_lock lock(mutex_);
  Discard();
  shutdown(socket_.get(), SHUT_RDWR);
}

void Pipe::Flush() {
  while (!queue_.empty() && WriteSome()) {
  }
  if (full_ != !queue_.empty()) {
    full_ = !full_;
    poller_.Modify(socket_.get(), full_ ? EPOLLIN | EPOLLOUT : EPOLLIN);
  }
  if (finished_ && queue_.empty()) shutdown(socket_.get(), SHUT_WR);
}

// True if the socket took all that it was offered.
bool Pipe::WriteSome() {
  std::array<iovec, kMostPartsInWrite> parts;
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

void Pipe::Discard() {
  finished_ = true;
  queue_.clear();
  backlog_ = 0;
}

// One read takes the rest of a large part straight to its place, and many small frames after it.
bool Pipe::Receive(const std::function<bool(Frame)>& take) {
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

std::span<std::byte> Pipe::Missing() {
  if (part_ == Part::kSizes) return WritableBytesOf(sizes_).subspan(filled_);
  if (part_ == Part::kFields) return std::span(frame_.fields).subspan(filled_);
  return std::span(frame_.content).subspan(filled_);
}

bool Pipe::Advance(std::size_t count, const std::function<bool(Frame)>& take) {
  for (filled_ += count; Missing().empty(); filled_ = 0) {
    if (part_ == Part::kSizes) {
      if (sizes_[0] > limits_.fields || sizes_[1] > limits_.content) return false;
      frame_ = {Bytes(sizes_[0]), Content(sizes_[1])};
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
