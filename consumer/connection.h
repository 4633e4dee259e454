#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>

#include "portcap/addr/resolve.h"
#include "portcap/base/wait.h"
#include "portcap/consumer/queue_pair.h"
#include "portcap/ucma/cm_id.h"

namespace portcap {

// RDMA READs in flight, named by direction because initiator depth and responder resources swap
// between the two ends.
struct ReadDepths {
  int outgoing = 16;
  int incoming = 16;

  bool operator==(const ReadDepths&) const = default;
};

// For either end of a new connection.
struct ConnectionOptions {
  Bytes private_data;
  ReadDepths read_depths;  // Lowered to what the port and the peer allow.
  int queue_depth = 64;
  Duration timeout = kDefaultTimeout;

  // Runs before the peer can send. Post receives here: on iWARP a SEND that finds none ends the
  // connection. It runs again, on a new queue pair, for each address that is tried.
  std::function<Result<void>(QueuePair&)> prepare;
};

struct ConnectError : Error {
  std::optional<CmEvent> event;  // As the CM gave it, with any data that came with a reject.
};

// An established reliable connection. Destroying it disconnects. Not thread-safe.
//
// On iWARP the side that connected must be the first to send.
class Connection {
 public:
  const Path& path() const { return path_; }
  const Endpoint& peer() const { return peer_; }
  const ReadDepths& read_depths() const { return read_depths_; }

  // What the peer sent in the handshake. InfiniBand and RoCE pad it with zeros.
  ByteView private_data() const { return private_data_; }

  QueuePair& queue_pair() { return *queue_pair_; }

  // The next request to succeed, or the failure of a request or of the connection. What completed
  // before a disconnect is delivered first.
  Result<ibv_wc> AwaitCompletion(Duration timeout = kDefaultTimeout);

  // Succeeds once the peer has disconnected.
  Result<void> AwaitDisconnect(Duration timeout = kDefaultTimeout);

  // Ends the connection and waits for the peer to agree. Requests in flight fail.
  Result<void> Disconnect(Duration timeout = kDefaultTimeout);

 private:
  friend class Handshake;

  Connection(CmId id, const Clock& clock) : id_(std::move(id)), clock_(&clock) {}

  // Handles one CM event. False if none came in time.
  Result<bool> HandleEvent(const Deadline& deadline);
  Result<void> ShutDown();

  // For a failure that may be a mere consequence, a queued CM event says more than it does.
  Error Blame(const Error& failure, bool consequence);

  CmId id_;
  std::unique_ptr<QueuePair> queue_pair_;
  const Clock* clock_;
  Path path_;
  Endpoint peer_;
  ReadDepths read_depths_;
  Bytes private_data_;
  bool shut_down_ = false;
  std::optional<Error> ended_;
};

}  // namespace portcap
