#pragma once

#include <functional>
#include <map>
#include <memory>

#include "portcap/base/io/timer_queue.h"
#include "portcap/cma/iwarp/stream.h"
#include "portcap/fabric/lossy_wire.h"
#include "portcap/fabric/packet_buffer.h"
#include "portcap/fabric/tap.h"

namespace portcap::fabric {

// A packet of an iWARP QP.
struct Parcel {
  PacketBuffer content;
  std::uint32_t frame_size = 0;

  // Counts the bytes that its sender has on their way, on all its streams. Only Send reads it.
  std::shared_ptr<std::size_t> stalled;
};

// An end that also carries parcels. They keep their place among its bytes and its close, but
// neither its reader nor the tap sees them.
class DataStream : public iwarp::Stream {
 public:
  // Runs only from the timer queue. If it returns false, the connection fails with ENOBUFS, as it
  // does when a parcel is sent with too much stalled already.
  using Sink = std::function<bool(Parcel)>;

  virtual const FabricPort& fabric_port() const = 0;
  virtual const FabricPort& peer_port() const = 0;  // Its own, if the call reached nobody.
  virtual void Receive(Sink sink) = 0;
  virtual void Send(Parcel parcel) = 0;
};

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

  Streams(TimerQueue& timer_queue, LossyWires& wires, Tap& tap)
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
  Tap& tap_;
  Connections connections_;
};

}  // namespace portcap::fabric
