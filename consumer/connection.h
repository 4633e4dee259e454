#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "portcap/consumer/buffer.h"
#include "portcap/consumer/exposure.h"
#include "portcap/consumer/options.h"
#include "portcap/ucma/cm_event.h"

namespace portcap {

class GroupMember;
class PendingConnection;
class WaitSetFd;
class ConnectionState;
class ConnectOperation;
struct Environment;
struct WaitSet;

struct ConnectError : Error {
  std::optional<CmEvent> event;  // As the CM gave it, with any data that came with a reject.
};

struct TransferError : Error {
  // That of the request that failed, with its tag, its opcode and the raw status. The peer may or
  // may not have carried the request out. Empty if the failure is not a request's.
  std::optional<ibv_wc> completion;
};

// The wr_id of the completion by which a Probe or a Flush that did not block gives its outcome.
inline constexpr std::uint64_t kProbeTag = UINT64_MAX;
inline constexpr std::uint64_t kFlushTag = UINT64_MAX - 1;

// What Reconnect does about sends and writes of the old connection that may yet reach the peer.
enum class LateRequests {
  kRefuse,  // It waits until none can, or fails with kUnconfirmed.
  kAccept,  // It goes ahead, and they may land on top of newer data.
};

// A reliable connection. It may move between threads, but only one may use it at a time.
//
// Destroying it first delivers the sends and writes in flight, for up to `close_timeout`, and gives
// a loss to the environment's `report_loss`. Once the connection has ended, it does not wait.
class Connection {
 public:
  Connection(Connection&&) noexcept;
  Connection& operator=(Connection&&) noexcept;
  ~Connection();

  const Path& path() const;
  const Endpoint& peer() const;
  const ReadDepths& read_depths() const;
  const RequestLimits& limits() const;

  // What the peer sent in the handshake. InfiniBand and RoCE pad it with zeros.
  ByteView private_data() const;

  // Only in `prepare`: what to send in the handshake, in place of the options' private data. It is
  // for what takes a connection to make, such as a RemoteAddress.
  Result<void> SetPrivateData(ByteView data);

  // For ordinary verbs.
  ibv_qp* qp() const;

  // A request that is taken completes exactly once, with `tag` as its wr_id, and is never sent
  // again. Tags need not differ. Its memory must be left alone until then.
  Result<void> PostReceive(Slice into, std::uint64_t tag = 0);
  Result<void> PostSend(Slice from, std::uint64_t tag = 0);
  Result<void> PostWrite(Slice from, RemoteAddress to, std::uint64_t tag = 0);
  Result<void> PostRead(Slice into, RemoteAddress from, std::uint64_t tag = 0);

  // At the start of the region. They are refused if the slice is longer than it.
  Result<void> PostWrite(Slice from, const RemoteRegion& to, std::uint64_t tag = 0);
  Result<void> PostRead(Slice into, const RemoteRegion& from, std::uint64_t tag = 0);

  // A message fills the slices in order.
  Result<void> PostScatteredReceive(std::span<const Slice> into, std::uint64_t tag = 0);

  // Any request, or a batch with one doorbell. If one is refused, none is posted. A request that is
  // not `signaled` completes only if it fails, and holds its place in the queue until a later one
  // has completed; the library sees to it that one does.
  Result<void> Post(const WorkRequest& request);
  Result<void> Post(std::span<const WorkRequest> batch);

  // The lkey of the slice, for requests that are posted to qp(). It lasts as long as the connection
  // and the buffer do.
  Result<std::uint32_t> LocalKey(Slice memory);

  // Registers all of a buffer now, where requests would register the parts that they use. It opens
  // nothing to the peer. `read_sink` matters only with `share_protection_domain`.
  Result<void> Register(const Buffer& buffer, bool read_sink = false);

  // Lets this connection's peer reach exactly that slice, with the buffer's Access, until the
  // connection or the buffer goes. Gives what to tell the peer, and the same for the same slice.
  Result<RemoteAddress> Expose(Slice memory);

  // The same until the result is destroyed, and optionally with less access.
  Result<Exposure> ExposeScoped(Slice memory, std::optional<Access> access = std::nullopt);

  // The next request to succeed or fail. Once the connection has ended and every request has been
  // reported, it gives the cause of the end. A time-out or a cancellation does it no harm. Without
  // a Wait, the side that connected waits for 10 s, and the side that accepted for ever.
  Result<ibv_wc, TransferError> AwaitCompletion();
  Result<ibv_wc, TransferError> AwaitCompletion(const Wait& wait);

  // The same without blocking. In an event loop, call it until it gives nothing; fd() is readable
  // when it is worth calling again.
  Result<std::optional<ibv_wc>, TransferError> PollCompletion();
  Result<int> fd();

  // PollCompletion for many at once. It gives how many it has filled in, and a failure by itself.
  Result<std::size_t, TransferError> PollCompletions(std::span<ibv_wc> completions);

  // With a wait of zero, Probe, Flush and Disconnect give kTimedOut unless they are done at once,
  // and PollCompletion then gives the outcome: a completion with kProbeTag or kFlushTag, or the
  // cause of the end, which is kDisconnected if Disconnect succeeded.

  // Succeeds if the peer's port still answers an empty request, which its program never sees. After
  // a time-out the probe stays in flight, and ends the connection if it fails.
  Result<void> Probe(const Wait& wait = {});

  // Succeeds once every send, write and read posted so far has been carried out, which on iWARP
  // its completion does not prove. The completions stay to be taken. It fails with kUnconfirmed if
  // the connection was closed first, or is on iWARP and allows no READ.
  Result<void> Flush(const Wait& wait = {});

  // Succeeds once the peer has disconnected. A peer that was killed looks the same, so this is no
  // proof that it had finished. Without a Wait, it waits as AwaitCompletion does.
  Result<void> AwaitDisconnect();
  Result<void> AwaitDisconnect(const Wait& wait);

  // Flushes, and ends the connection whether or not that succeeded. It does not wait for the peer's
  // program. With the caller's own CQ there is no flush.
  Result<void> Disconnect(const Wait& wait = {});

  // Ends the connection at once. Requests in flight fail.
  void Abort();

  // For the side that connected: ends this connection and makes another as it was made, trying its
  // port last. It tries again and again, with random and growing pauses, until the wait is over or
  // the peer's program rejects it. This one can still report its requests, and is left as it was
  // after kUnconfirmed.
  Result<Connection, ConnectError> Reconnect(const Wait& wait = {},
                                             LateRequests late = LateRequests::kRefuse);
  Result<PendingConnection> StartReconnect(Duration timeout = kDefaultTimeout,
                                           LateRequests late = LateRequests::kRefuse);

 private:
  friend class ConnectionState;
  friend class Handshake;
  friend class PendingConnection;

  explicit Connection(std::unique_ptr<ConnectionState> connection_state);

  ConnectionState& WakeEventLoop();
  Result<std::optional<ibv_wc>, TransferError> PollEvents();

  std::unique_ptr<ConnectionState> connection_state_;
  std::unique_ptr<WaitSetFd> wait_set_fd_;  // Made on demand.
};

// A connection that is being made. It advances only within Poll and Await, and is spent once they
// have given the connection or its failure. Destroying it gives up, and waits only for an iWARP
// request made with own_verbs. It may move between threads, but only one may use it at a time.
class PendingConnection {
 public:
  PendingConnection(PendingConnection&&) noexcept;
  PendingConnection& operator=(PendingConnection&&) noexcept;
  ~PendingConnection();

  // Nothing, if it is still under way. Then fd() is readable when it is worth calling again. The
  // connection takes that descriptor over, so an event loop can go on watching it.
  Result<std::optional<Connection>, ConnectError> Poll();
  Result<int> fd();

  // If this wait is over first, it is still under way.
  Result<Connection, ConnectError> Await(const Wait& wait = kForever);

 private:
  friend class Connection;
  friend class Request;
  friend PendingConnection StartConnect(std::string_view, const ConnectionOptions&,
                                        const Environment&);
  friend PendingConnection StartConnect(std::span<const Endpoint>, const ConnectionOptions&,
                                        const Environment&);

  PendingConnection(std::unique_ptr<ConnectOperation> task, const ConnectionOptions& options);

  Result<std::optional<Connection>, ConnectError> Advance(WaitSet& wait_set);

  std::unique_ptr<ConnectOperation> operation_;  // Null once spent.
  std::unique_ptr<GroupMember> member_;          // Null unless it is in a poll group.
  std::unique_ptr<WaitSetFd> wait_set_fd_;
};

}  // namespace portcap
