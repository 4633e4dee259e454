#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "portcap/consumer/buffer.h"
#include "portcap/consumer/options.h"
#include "portcap/ucma/cm_event.h"

namespace portcap {

class PendingConnection;
class Readiness;
class Session;
class Task;
struct Environment;
struct Interest;

struct ConnectError : Error {
  std::optional<CmEvent> event;  // As the CM gave it, with any data that came with a reject.
};

struct TransferError : Error {
  // That of the request that failed, with its tag and raw status. The peer may or may not have
  // carried the request out. Empty if the failure is not a request's.
  std::optional<ibv_wc> completion;
};

// A reliable connection. Destroying it disconnects, in any state and without waiting. It may move
// between threads, but only one may use it at a time.
class Connection {
 public:
  Connection(Connection&&) noexcept;
  Connection& operator=(Connection&&) noexcept;
  ~Connection();

  const Path& path() const;
  const Endpoint& peer() const;
  const ReadDepths& read_depths() const;

  // What the peer sent in the handshake. InfiniBand and RoCE pad it with zeros.
  ByteView private_data() const;

  // Only in `prepare`: what to send in the handshake, in place of the options' private data. It is
  // for what takes a connection to make, such as a RemoteAddress.
  Result<void> SetPrivateData(ByteView data);

  // For ordinary verbs.
  ibv_qp* qp() const;

  // A request that is taken completes exactly once, with `tag` as its wr_id, and is never sent
  // again. Its memory must be left alone until then.
  Result<void> PostReceive(Slice into, std::uint64_t tag = 0);
  Result<void> PostSend(Slice from, std::uint64_t tag = 0);
  Result<void> PostWrite(Slice from, RemoteAddress to, std::uint64_t tag = 0);
  Result<void> PostRead(Slice into, RemoteAddress from, std::uint64_t tag = 0);

  // Registers a buffer now, which its first use would otherwise do. That takes a system call.
  Result<void> Register(const Buffer& buffer, bool read_sink = false);

  // What to tell the peer, so that it can read or write there. The key opens the whole buffer.
  Result<RemoteAddress> Expose(Slice memory);

  // The next request to succeed or fail. Once the connection has ended and every request has been
  // reported, it gives the cause of the end. A time-out or a cancellation does it no harm.
  Result<ibv_wc, TransferError> AwaitCompletion(const Wait& wait = {});

  // The same without blocking. In an event loop, call it until it gives nothing; fd() is readable
  // when it is worth calling again.
  Result<std::optional<ibv_wc>, TransferError> PollCompletion();
  Result<int> fd();

  // Succeeds if the peer's port still answers an empty request, which its program never sees. After
  // a time-out the probe stays in flight, and ends the connection if it fails.
  Result<void> Probe(const Wait& wait = {});

  // Succeeds once the peer has disconnected.
  Result<void> AwaitDisconnect(const Wait& wait = {});

  // Ends the connection and waits for the peer to agree. Requests in flight fail.
  Result<void> Disconnect(const Wait& wait = {});

  // For the side that connected: ends this connection and makes another as it was made, trying its
  // port last. It tries again and again, with random and growing pauses, until the wait is over.
  // This one can still report its requests.
  Result<Connection, ConnectError> Reconnect(const Wait& wait = {});
  Result<PendingConnection> StartReconnect(Duration timeout = kDefaultTimeout);

 private:
  friend class Handshake;
  friend class PendingConnection;

  explicit Connection(std::unique_ptr<Session> session);

  std::unique_ptr<Session> session_;
  std::unique_ptr<Readiness> readiness_;  // Made on demand.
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

  explicit PendingConnection(std::unique_ptr<Task> task);

  Result<std::optional<Connection>, ConnectError> Advance(Interest& interest);

  std::unique_ptr<Task> task_;  // Null once spent.
  std::unique_ptr<Readiness> readiness_;
};

}  // namespace portcap
