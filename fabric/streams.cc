#include "portcap/fabric/streams.h"

#include <algorithm>
#include <cerrno>
#include <list>

namespace portcap::fabric {
namespace {

using Kind = Segment::Kind;

// Linux's least and greatest retransmission time-outs, and its tcp_retries2: 924.6 s in all.
constexpr Duration kFirstRetry = std::chrono::milliseconds(200);
constexpr Duration kMaxRetryDelay = std::chrono::seconds(120);
constexpr int kMaxTries = 16;

constexpr std::uint32_t kMaxSegmentSize = 1460;

// Something on its way to one end. Its segments are lost or delayed together.
struct Piece {
  Kind kind = Kind::kData;
  Duration due{};
  PacketBuffer data;
  Charge charge;
  std::size_t payload = 0;  // Of the largest segment that carries it, which is what faults go by.
};

}  // namespace

class Streams::Connection : public std::enable_shared_from_this<Connection> {
 public:
  struct Side {
    Party party;
    bool held = true;  // By its owner, or for one that has yet to be given it.
    bool ended = false;
    Stream::Reader reader;
    DataStream::Sink sink;
    QpName qp;  // Whose sink it is.
    bool paused = false;
    std::list<Piece> inbound;
    int tries = 0;  // Of the first piece.
    Timer timer;
  };

  Connection(Streams& streams, const Party& caller, const Party& callee, Answer answer)
      : streams_(streams),
        caller_{.party = caller},
        callee_{.party = callee, .held = callee.fabric_port != nullptr},
        answer_(std::move(answer)) {}

  // Returns the caller's side.
  Side& Open() {
    place_ = streams_.connections_.emplace(caller_.party.endpoint.port, shared_from_this());
    Send(caller_, Kind::kOpen);
    if (callee_.held) Show(callee_, Kind::kOpened);
    return caller_;
  }

  void Write(const Side& from, PacketBuffer bytes, const Charge& charge) {
    const FabricPort* to = PeerOf(from).party.fabric_port;
    if (to == nullptr || failed_) return;
    for (ByteView rest = bytes; streams_.tap_ != nullptr && !rest.empty();) {
      const ByteView segment = rest.first(std::min<std::size_t>(rest.size(), kMaxSegmentSize));
      Show(from, Kind::kData, segment);
      rest = rest.subspan(segment.size());
    }
    const std::size_t payload = std::min<std::size_t>(bytes.size(), kMaxSegmentSize);
    while (!bytes.empty()) {
      const std::size_t size =
          streams_.wires_.Cut(*from.party.fabric_port, *to, payload, bytes.size());
      Queue(from, {.data = bytes.Slice(0, size), .charge = charge, .payload = payload});
      bytes = bytes.Slice(size, bytes.size() - size);
    }
  }

  void SetPaused(Side& side, bool paused) {
    if (std::exchange(side.paused, paused) && !paused && !failed_) AwaitFirst(side);
  }

  void Abort(const Side& side, int os_error) {
    if (failed_) return;
    Show(side, Kind::kReset);
    Fail(os_error);
  }

  void Close(Side& side) {
    if (callee_.party.fabric_port != nullptr && !failed_) Send(side, Kind::kClose);
    Release(side);
  }

  bool Joins(const FabricPort& fabric_port, const Endpoint& local, const Endpoint& remote) const {
    return Hears(caller_) && caller_.party.fabric_port == &fabric_port &&
           caller_.party.endpoint == local && callee_.party.endpoint == remote;
  }

  const FabricPort& FabricPortOfPeer(const Side& side) {
    const FabricPort* peer = PeerOf(side).party.fabric_port;
    return peer != nullptr ? *peer : *side.party.fabric_port;
  }

  std::optional<QpName> IdlePeerOf(const Side& side) {
    const Side& peer = PeerOf(side);
    const bool idle = !failed_ && Hears(peer) && peer.sink && peer.inbound.empty();
    return idle ? std::optional(peer.qp) : std::nullopt;
  }

  void Reset(const FabricPort& fabric_port) {
    for (Side* side : {&caller_, &callee_}) {
      if (side->party.fabric_port == &fabric_port) Abort(*side, ECONNRESET);
    }
  }

 private:
  Side& PeerOf(const Side& side) { return &side == &caller_ ? callee_ : caller_; }
  static bool Hears(const Side& side) { return side.held && !side.ended; }

  void Show(const Side& from, Kind kind, ByteView data = {}) {
    if (streams_.tap_ == nullptr) return;
    streams_.tap_->OnSegment(streams_.timer_queue_.now(),
                             {kind, from.party.endpoint, PeerOf(from).party.endpoint, data});
  }

  void Send(const Side& from, Kind kind) {
    Show(from, kind);
    Queue(from, {.kind = kind});
  }

  void Queue(const Side& from, Piece piece) {
    Side& to = PeerOf(from);
    if (!Hears(to)) return;
    const FabricPort& sender = *from.party.fabric_port;
    const FabricPort& receiver = *to.party.fabric_port;
    piece.due = streams_.wires_.Serialize(sender, receiver, streams_.timer_queue_.now(),
                                          piece.data.size()) +
                streams_.wires_.Delay(sender, receiver, piece.payload);
    to.inbound.push_back(std::move(piece));
    if (to.inbound.size() == 1) AwaitFirst(to);
  }

  void AwaitFirst(Side& to) {
    to.tries = 0;
    if (!to.inbound.empty()) TryAfter(to.inbound.front().due - streams_.timer_queue_.now(), to);
  }

  void TryAfter(Duration delay, Side& to) {
    to.timer = streams_.timer_queue_.After(delay, [this, &to] {
      const auto alive = shared_from_this();  // A reader may let go of the last end.
      Try(to);
    });
  }

  void Try(Side& to) {
    if (to.paused) return;
    if (to.tries == kMaxTries) return Fail(ETIMEDOUT);
    const FabricPort& sender = *PeerOf(to).party.fabric_port;
    const FabricPort& receiver = *to.party.fabric_port;
    if (!sender.Works() || !receiver.Works() ||
        streams_.wires_.Loses(sender, receiver, to.inbound.front().payload)) {
      return TryAfter(std::min(kFirstRetry * (1 << to.tries++), kMaxRetryDelay), to);
    }
    Piece piece = std::move(to.inbound.front());
    to.inbound.pop_front();
    AwaitFirst(to);
    Deliver(to, std::move(piece));
  }

  void Deliver(Side& to, Piece piece);

  // The reader is copied, since it may destroy the end that it belongs to.
  static void Finish(Side& side, int os_error) {
    side.ended = true;
    if (const auto on_end = side.reader.on_end) on_end(os_error);
  }

  // What was on its way is lost.
  void Fail(int os_error) {
    failed_ = true;
    for (Side* side : {&caller_, &callee_}) {
      side->inbound.clear();
      if (!Hears(*side)) continue;
      side->timer = streams_.timer_queue_.After({}, [this, side, os_error] {
        const auto alive = shared_from_this();
        Finish(*side, os_error);
      });
    }
    if (callee_.held && answer_) Release(callee_);
  }

  void Release(Side& side) {
    side.held = false;
    side.reader = {};
    side.sink = nullptr;
    side.inbound.clear();
    side.timer = {};
    if (!PeerOf(side).held) streams_.connections_.erase(place_);
  }

  Streams& streams_;
  Connections::iterator place_;
  Side caller_;
  Side callee_;
  Answer answer_;  // Empty once called.
  bool failed_ = false;
};

class Streams::End final : public DataStream {
 public:
  End(std::shared_ptr<Connection> connection, Connection::Side& side)
      : connection_(std::move(connection)), side_(side) {}
  End(const End&) = delete;
  End& operator=(const End&) = delete;
  ~End() override { connection_->Close(side_); }

  void Read(Reader reader) override { side_.reader = std::move(reader); }
  void Write(ByteView bytes) override { Send(PacketBuffer(bytes), nullptr); }

  const FabricPort& fabric_port() const override { return *side_.party.fabric_port; }
  const FabricPort& peer_port() const override { return connection_->FabricPortOfPeer(side_); }
  void Receive(QpName qp, Sink sink) override {
    side_.qp = qp;
    side_.sink = std::move(sink);
  }
  bool StaysInFabric() const override { return true; }
  std::optional<QpName> IdlePeer() const override { return connection_->IdlePeerOf(side_); }
  std::uint32_t segment_size() const override { return kMaxSegmentSize; }
  void SetPaused(bool paused) override { connection_->SetPaused(side_, paused); }
  void Abort(int os_error) override { connection_->Abort(side_, os_error); }
  void Send(PacketBuffer bytes, Charge charge) override {
    connection_->Write(side_, std::move(bytes), charge);
  }

 private:
  std::shared_ptr<Connection> connection_;
  Connection::Side& side_;
};

void Streams::Connection::Deliver(Side& to, Piece piece) {
  if (piece.kind == Kind::kOpen) {
    std::exchange(answer_, nullptr)(std::make_unique<End>(shared_from_this(), to));
  } else if (piece.kind == Kind::kClose) {
    Finish(to, 0);
  } else if (to.sink) {
    to.sink(std::move(piece.data));
  } else if (const auto on_data = to.reader.on_data) {
    on_data(piece.data);
  }
}

std::unique_ptr<Streams::Stream> Streams::Open(const Party& caller, const Party& callee,
                                               Answer answer) {
  const auto connection = std::make_shared<Connection>(*this, caller, callee, std::move(answer));
  return std::make_unique<End>(connection, connection->Open());
}

void Streams::Refuse(const Endpoint& caller, const Endpoint& callee) {
  if (tap_ == nullptr) return;
  tap_->OnSegment(timer_queue_.now(), {Kind::kOpen, caller, callee});
  tap_->OnSegment(timer_queue_.now(), {Kind::kReset, callee, caller});
}

bool Streams::Joins(const FabricPort& fabric_port, const Endpoint& local,
                    const Endpoint& remote) const {
  const auto [first, last] = connections_.equal_range(local.port);
  return std::any_of(first, last, [&](const auto& entry) {
    return entry.second->Joins(fabric_port, local, remote);
  });
}

void Streams::Reset(const FabricPort& fabric_port) {
  // A copy, since a connection may leave the table.
  for (const auto& [port, connection] : Connections(connections_)) connection->Reset(fabric_port);
}

}  // namespace portcap::fabric
