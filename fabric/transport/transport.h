#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>

#include "portcap/fabric/transport/qp_context.h"
#include "portcap/fabric/uplink.h"

namespace portcap::fabric::transport {

// The protocol of one QP, from one reset to the next. It does no I/O and is not thread-safe.
class Transport {
 public:
  virtual ~Transport() = default;

  // Sends all that may be sent now.
  virtual void Advance() = 0;

  // The packet has the QP's addresses, but its content is not trusted.
  virtual void OnPacket(const Packet& packet) = 0;
  virtual void OnStreamOpened(const StreamOpened& /*opened*/) {}
  virtual void OnStreamCorrupt() {}
  virtual void OnProbeAnswer() {}
  virtual void OnOverflow() {}

  // The QP has failed or closed, so no timer may run.
  virtual void Stop() {}

  // Whether no message of its own is under way.
  virtual bool IsDrained() const = 0;
  virtual bool OwesResponse() const { return false; }
  virtual bool HasHeardRequest() const { return false; }
  virtual std::uint32_t send_psn() const { return 0; }
  virtual std::uint32_t receive_psn() const { return 0; }
};

// The context must outlive the result.
std::unique_ptr<Transport> MakeIbTransport(QpContext& qp, ibv_qp_type type);
std::unique_ptr<Transport> MakeIwarpTransport(QpContext& qp);

}  // namespace portcap::fabric::transport
