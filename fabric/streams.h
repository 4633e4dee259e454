#pragma once

#include <functional>
#include <map>
#include <memory>

#include "portcap/base/io/timer_queue.h"
#include "portcap/fabric/data_stream.h"
#include "portcap/fabric/lossy_wire.h"
#include "portcap/fabric/packet_buffer.h"
#include "portcap/fabric/tap.h"

namespace portcap::fabric {

// The fabric's TCP connections. What cannot pass is sent again on Linux's schedule, and after a
// quarter of an hour both ends fail with ETIMEDOUT. Every end is a DataStream, and none may
// outlive this.
class Streams {
 public:
  using Stream = iwarp::Stream;
  using Answer = std::function<void(std::unique_ptr<Stream>)>;

  struct Party {
    const FabricPort* fabric_port = nullptr;
    Endpoint endpoint;
  };

  Streams(TimerQueue& timer_queue, LossyWires& wires, Tap* tap)
      : timer_queue_(timer_queue), wires_(wires), tap_(tap) {}
  Streams(const Streams&) = delete;
  Streams& operator=(const Streams&) = delete;

  // Returns the caller's end. The timer queue gives `answer` the other, unless the stream fails
  // first. A callee without a port was not reached, and stays silent.
  std::unique_ptr<Stream> Open(const Party& caller, const Party& callee, Answer answer);

  // Shows the tap a call on which nobody listens.
  void Refuse(const Endpoint& caller, const Endpoint& callee);

  // Whether a call that the port made between these ends is still open.
  bool Joins(const FabricPort& fabric_port, const Endpoint& local, const Endpoint& remote) const;

  // Fails every stream of this port with ECONNRESET, at both ends.
  void Reset(const FabricPort& fabric_port);

  // Those of which an end is still held.
  std::size_t size() const { return connections_.size(); }

 private:
  class Connection;
  class End;
  using Connections =
      std::multimap<std::uint16_t, std::shared_ptr<Connection>>;  // By calling port.

  TimerQueue& timer_queue_;
  LossyWires& wires_;
  Tap* tap_;  // May be null.
  Connections connections_;
};

}  // namespace portcap::fabric
