#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "portcap/cma/iwarp/stream.h"
#include "portcap/fabric/packet.h"
#include "portcap/fabric/topology.h"

namespace portcap::fabric {

// A sender's credit, which goes with its packet and is returned when the last copy is let go.
using Charge = std::shared_ptr<void>;

// An end of a TCP connection that a QP can take over.
class DataStream : public iwarp::Stream {
 public:
  virtual const FabricPort& fabric_port() const = 0;
  virtual const FabricPort& peer_port() const = 0;  // Its own, if the call reached nobody.
  virtual std::uint32_t segment_size() const = 0;

  // From now on the bytes that come go to that QP's sink, and the reader hears only of the end. The
  // sink runs as the reader would.
  using Sink = std::function<void(PacketBuffer)>;
  virtual void Receive(QpName qp, Sink sink) = 0;

  virtual bool StaysInFabric() const { return false; }
  // The QP at the other end of such a stream, if it has been given all that was sent.
  virtual std::optional<QpName> IdlePeer() const { return std::nullopt; }

  // While it is paused, neither bytes nor an orderly end are delivered.
  virtual void SetPaused(bool paused) = 0;

  virtual void Send(PacketBuffer bytes, Charge charge) = 0;

  // Fails it at both ends, a moment later. What is on its way is lost.
  virtual void Abort(int os_error) = 0;
};

}  // namespace portcap::fabric
