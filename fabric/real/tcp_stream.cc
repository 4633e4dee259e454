#include "portcap/fabric/real/tcp_stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>
#include <utility>

#include "portcap/base/errno_error.h"

namespace portcap::fabric::real {
namespace {

using Kind = Segment::Kind;

constexpr Duration kCloseTimeout = std::chrono::seconds(30);  // With nothing being taken.
constexpr Duration kRejectedTimeout = std::chrono::seconds(1);
constexpr int kReadsAtOnce = 4;
constexpr std::size_t kWritesAtOnce = 64;
constexpr std::size_t kBulkWrite = 32 << 10;
constexpr std::size_t kSmallRead = 4096;
constexpr int kLeastMss = 536;

// The loop owns it for as long as its socket is open.
class TcpConnection : public std::enable_shared_from_this<TcpConnection> {
 public:
  TcpConnection(SocketLoop& loop, const TcpEnds& ends, Fd socket, std::shared_ptr<void> pending)
      : loop(loop), ends(ends), pending(std::move(pending)), socket_(std::move(socket)) {
    SetOption(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
  }

  TcpConnection(const TcpConnection&) = delete;
  TcpConnection& operator=(const TcpConnection&) = delete;
  ~TcpConnection() {
    if (!queue_.empty()) ResetOnClose();
  }

  Result<void> Start(bool outbound) {
    Show(outbound, Kind::kOpen);
    Show(!outbound, Kind::kOpened);
    return loop.Watch(socket_.get(), [self = shared_from_this()](std::uint32_t events) {
      if ((events & EPOLLOUT) != 0) self->Flush();
      if (events != EPOLLOUT) self->Receive((events & (EPOLLERR | EPOLLHUP)) != 0);
    });
  }

  std::uint32_t segment_size() const {
    int size = kLeastMss;
    socklen_t room = sizeof size;
    getsockopt(socket_.get(), IPPROTO_TCP, TCP_MAXSEG, &size, &room);
    return static_cast<std::uint32_t>(size);
  }

  void Send(PacketBuffer bytes, Charge charge) {
    if (!socket_ || bytes.empty()) return;
    Show(true, Kind::kData, bytes);
    loop.unsent += bytes.size();
    // Bulk data is left to the loop's thread, which then finds several pieces to write at once.
    const bool at_once = queue_.empty() && bytes.size() < kBulkWrite;
    queue_.push_back({std::move(bytes), std::move(charge)});
    at_once ? Flush() : Rewatch();
  }

  void SetPaused(bool paused) {
    paused_ = paused;
    Rewatch();
  }

  // To close while the peer's bytes are unread would reset the connection and lose what is unsent,
  // so they are read and dropped until the peer closes too.
  void Release() {
    reader = {};
    sink = nullptr;
    timer_ = {};
    if (!socket_) return;
    Show(true, Kind::kClose);
    if (!has_written_) return Close();
    unfinished_ = loop.unfinished;
    paused_ = false;
    Flush();
  }

  void Abort(int os_error) {
    if (!socket_) return;
    ResetOnClose();
    Show(true, Kind::kReset);
    End(os_error);
  }

  SocketLoop& loop;
  const TcpEnds ends;
  std::shared_ptr<void> pending;
  iwarp::Stream::Reader reader;
  DataStream::Sink sink;

 private:
  struct Outgoing {
    PacketBuffer bytes;
    Charge charge;
  };

  bool released() const { return unfinished_ != nullptr; }

  // The kernel's own segments cannot be seen, so the tap is shown some that would do.
  void Show(bool outbound, Kind kind, ByteView data = {}) const {
    Tap* tap = loop.network.tap();
    const std::size_t most = tap != nullptr ? segment_size() / 4 * 4 : 0;
    while (tap != nullptr) {
      const ByteView part = data.first(std::min(data.size(), most));
      tap->OnSegment(loop.network.timer_queue().now(), {kind, outbound ? ends.local : ends.remote,
                                                        outbound ? ends.remote : ends.local, part});
      data = data.subspan(part.size());
      if (data.empty()) return;
    }
  }

  void Rewatch() {
    const bool reads = !paused_ && !peer_closed_;
    const std::uint32_t wanted = (reads ? EPOLLIN : 0U) | (queue_.empty() ? 0U : EPOLLOUT);
    if (socket_ && std::exchange(watched_, wanted) != wanted)
      loop.poller.Modify(socket_.get(), wanted);
  }

  void Flush() {
    while (!queue_.empty()) {
      std::array<iovec, kWritesAtOnce> parts;
      msghdr message{.msg_iov = parts.data(), .msg_iovlen = std::min(queue_.size(), parts.size())};
      for (std::size_t i = 0; i < message.msg_iovlen; ++i) {
        parts.at(i) = {queue_[i].bytes.data(), queue_[i].bytes.size()};
      }
      const ssize_t sent = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
      if (sent < 0 && errno == EAGAIN) break;
      if (sent < 0) {
        // What the peer sent before it went, such as a Terminate, is still to be read.
        failure_ = errno;
        DropQueue();
      }
      has_written_ = has_written_ || sent > 0;
      for (auto left = static_cast<std::size_t>(sent); sent > 0 && left > 0;) {
        PacketBuffer& first = queue_.front().bytes;
        const std::size_t taken = std::min(left, first.size());
        first = first.Slice(taken, first.size() - taken);
        left -= taken;
        loop.unsent -= taken;
        if (first.empty()) queue_.pop_front();
      }
    }
    Rewatch();
    if (!released() || !socket_) return;
    if (queue_.empty() && peer_closed_) return Close();
    if (queue_.empty()) shutdown(socket_.get(), SHUT_WR);
    timer_ = loop.network.timer_queue().After(pending ? kRejectedTimeout : kCloseTimeout, [this] {
      if (!queue_.empty())
        ResetOnClose();  // So that the peer does not take the part for the whole.
      loop.abandoned += DropQueue();
      Close();
    });
  }

  std::size_t DropQueue() {
    std::size_t size = 0;
    for (const Outgoing& outgoing : std::exchange(queue_, {})) size += outgoing.bytes.size();
    loop.unsent -= size;
    return size;
  }

  void ResetOnClose() const {
    const linger at_once{.l_onoff = 1};
    setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  }

  // A socket that has failed is read even while paused, since it would be reported without end. No
  // more can come than its buffer holds.
  void Receive(bool failed) {
    for (int i = 0; i < kReadsAtOnce && socket_ && (failed || (watched_ & EPOLLIN) != 0); ++i) {
      const PacketBuffer room = loop.allocate(Packet::kUsualMaxSize);
      const ssize_t got = recv(socket_.get(), room.data(), room.size(), 0);
      if (got < 0 && errno == EAGAIN) return;
      if (got < 0 || (got == 0 && (failed || failure_ != 0)))
        return End(got < 0 ? errno : failure_);
      if (got == 0) return OnPeerClosed();
      const PacketBuffer bytes = room.Slice(0, static_cast<std::size_t>(got));
      Show(false, Kind::kData, bytes);
      if (sink) {
        sink(bytes.size() <= kSmallRead ? PacketBuffer(ByteView(bytes)) : bytes);
      } else if (const auto on_data = reader.on_data) {
        on_data(bytes);
      }
      if (bytes.size() < room.size()) return;
    }
  }

  void OnPeerClosed() {
    Show(false, Kind::kClose);
    peer_closed_ = true;
    if (released()) return Flush();
    Rewatch();
    Report(0);
  }

  void End(int os_error) {
    if (!released() && !peer_closed_) Report(os_error);
    Close();
  }

  // The reader is copied, since it may destroy the stream.
  void Report(int os_error) {
    timer_ = loop.network.timer_queue().After({}, [this, os_error] {
      const auto alive = shared_from_this();
      if (const auto on_end = reader.on_end) on_end(os_error);
    });
  }

  void Close() {
    const auto alive = weak_from_this().lock();
    loop.Forget(socket_.get());
    socket_ = {};
    DropQueue();
    pending.reset();
  }

  Fd socket_;
  std::deque<Outgoing> queue_;
  std::uint32_t watched_ = EPOLLIN;
  bool has_written_ = false;
  bool paused_ = false;
  bool peer_closed_ = false;
  int failure_ = 0;                   // Of a write.
  std::shared_ptr<void> unfinished_;  // From its release.
  Timer timer_;
};

class TcpStream final : public DataStream {
 public:
  explicit TcpStream(std::shared_ptr<TcpConnection> connection)
      : connection_(std::move(connection)) {}
  TcpStream(const TcpStream&) = delete;
  TcpStream& operator=(const TcpStream&) = delete;
  ~TcpStream() override { connection_->Release(); }

  void Read(Reader reader) override { connection_->reader = std::move(reader); }
  void Write(ByteView bytes) override { Send(PacketBuffer(bytes), nullptr); }

  void CountRefusal() override { connection_->loop.network.traffic().CountRefusal(fabric_port()); }

  const FabricPort& fabric_port() const override { return *connection_->ends.port; }
  const FabricPort& peer_port() const override { return fabric_port(); }
  std::uint32_t segment_size() const override {
    if (segment_size_ == 0) segment_size_ = connection_->segment_size();
    return segment_size_;
  }

  void Receive(QpName /*qp*/, Sink sink) override {
    connection_->sink = std::move(sink);
    connection_->pending.reset();
  }

  void SetPaused(bool paused) override { connection_->SetPaused(paused); }
  void Send(PacketBuffer bytes, Charge charge) override {
    connection_->Send(std::move(bytes), std::move(charge));
  }
  void Abort(int os_error) override { connection_->Abort(os_error); }

 private:
  const std::shared_ptr<TcpConnection> connection_;
  mutable std::uint32_t segment_size_ = 0;
};

Result<std::unique_ptr<DataStream>> StartStream(SocketLoop& loop, const TcpEnds& ends, Fd socket,
                                                std::shared_ptr<void> pending) {
  const bool outbound = pending == nullptr;
  auto connection =
      std::make_shared<TcpConnection>(loop, ends, std::move(socket), std::move(pending));
  PORTCAP_TRY(connection->Start(outbound));
  return std::make_unique<TcpStream>(std::move(connection));
}

}  // namespace

Result<std::unique_ptr<DataStream>> DialTcp(SocketLoop& loop, const TcpEnds& ends) {
  const auto& source = std::get<IpAddress>(ends.local.address);
  Fd socket = PORTCAP_TRY(OpenSocket(source.family, SOCK_STREAM));
  // The CM chose the port number without asking the kernel, so an ordinary socket may have it.
  int error = BindSocket(socket, ends.local);
  if (error == EADDRINUSE) error = BindSocket(socket, {source, 0});
  const sockaddr_storage name = ends.remote.ToSockaddr();
  if (error == 0 &&
      connect(socket.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0) {
    error = errno;
  }
  if (error != 0 && error != EINPROGRESS) {
    return ErrnoError(error, "TCP cannot call " + ends.remote.ToString());
  }
  return StartStream(loop, ends, std::move(socket), nullptr);
}

Result<std::unique_ptr<DataStream>> AdoptTcp(SocketLoop& loop, const TcpEnds& ends, Fd socket,
                                             std::shared_ptr<void> pending) {
  return StartStream(loop, ends, std::move(socket), std::move(pending));
}

}  // namespace portcap::fabric::real
