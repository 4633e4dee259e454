#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>

#include "portcap/base/io/timer_queue.h"
#include "portcap/fabric/packet.h"
#include "portcap/fabric/transport/fifo.h"
#include "portcap/fabric/transport/memory_cursor.h"
#include "portcap/fabric/transport/work.h"

namespace portcap::fabric::transport {

// Why a key does not reach some memory.
enum class Denial { kKey, kBounds, kAccess };

// All that a transport knows of its QP: attributes, time, the link, the queues and memory.
class QpContext {
 public:
  virtual ~QpContext() = default;

  virtual const ibv_qp_attr& attributes() const = 0;
  std::uint32_t mtu() const { return BytesIn(attributes().path_mtu); }
  virtual std::uint32_t number() const = 0;
  virtual std::uint16_t pkey() const = 0;

  // Fail flushes both queues, and the transport must then leave them alone.
  virtual void Fail(std::optional<ibv_event_type> event) = 0;
  virtual bool HasStopped() const = 0;
  // For a packet that no correct peer would send.
  virtual void CountRefusal() = 0;

  // The transport's Advance follows the work.
  virtual Timer After(Duration delay, TimerQueue::Work work) = 0;

  // Ask only with something to send. While the link has no room, a transport sends nothing, and its
  // Advance is called when it has. The link keeps some room for acknowledgements alone.
  virtual bool LinkHasRoom(const SendWqe* datagram) = 0;
  virtual bool LinkHasRoomForAcknowledgement() = 0;
  // Room for a packet to the connected peer, or to where a datagram goes. Transmit follows at once.
  virtual PacketBuffer Allocate(std::size_t size, const SendWqe* datagram) = 0;
  virtual void Transmit(PacketBuffer content, const PacketDetails& details) = 0;
  // For a time-out. Unless packets are known to be waiting still, a probe finds out. The
  // transport's OnProbeAnswer follows it.
  virtual bool LinkIsBackedUp() = 0;
  virtual void SendProbe() = 0;

  // The send queue. A status other than success stops it, and flushes what is left.
  virtual Fifo<SendWqe>& works() = 0;
  virtual void CompleteFirst(ibv_wc_status status) = 0;
  virtual ibv_wc_status RunLocally(const SendWqe& work) = 0;
  // Part of a request's own memory. Empty if it is out of reach.
  virtual std::optional<MemoryCursor> OpenSource(SendWqe& work, std::size_t offset,
                                                 std::size_t size) = 0;
  virtual std::optional<MemoryCursor> OpenSink(const SendWqe& work, std::size_t offset,
                                               std::size_t size) = 0;
  virtual bool MayBeSink(const SendWqe& work) = 0;

  // Only XRC reads `srq`, which picks the protection domain and the receives.
  virtual bool HasSrq(std::uint32_t srq) const = 0;
  // Part of `range`, if its key allows `access` to all of it. A range of no bytes needs no key.
  virtual std::variant<Memory, Denial> OpenRemote(std::uint32_t srq, const ibv_sge& range,
                                                  unsigned access, std::size_t offset,
                                                  std::size_t size) = 0;
  virtual bool InvalidateForPeer(std::uint32_t srq, std::uint32_t rkey) = 0;

  // Takes the next receive, unless one is held already, and gives its length. Empty if none is
  // posted. The other two are about the one that is held.
  virtual std::optional<std::uint64_t> ClaimReceive(std::uint32_t srq) = 0;
  virtual std::optional<MemoryCursor> OpenReceive(std::size_t offset, std::size_t size) = 0;
  virtual void CompleteReceive(ibv_wc_status status, const Received& message) = 0;
};

}  // namespace portcap::fabric::transport
