#pragma once

#include <cstdint>
#include <memory>

#include "portcap/cma/addressing.h"
#include "portcap/cma/event.h"
#include "portcap/cma/host_context.h"
#include "portcap/cma/ib/agent.h"
#include "portcap/cma/iwarp/connection.h"

namespace portcap::cma {

// What an id's owner saw happen to its QP.
enum class QpEvent { kDataArrived, kPathMigrated, kOther };

// One exchange with a peer, in rdma_cm's terms, whichever CM carries it. Destroying it ends the
// exchange as that CM does.
class Handshake {
 public:
  // What a handshake borrows from its id. All of it outlives the handshake.
  struct Context {
    HostContext& host;
    Addressing& ends;
    const Handler& report;
    std::uint32_t first_psn;  // Of the packets that this side receives.
  };

  virtual ~Handshake() = default;

  virtual Result<void> Accept(const Parameters& parameters) = 0;
  virtual Result<void> Confirm() = 0;
  virtual Result<void> Reject(ib::RejectReason reason, ByteView private_data) = 0;
  virtual Result<void> Disconnect() = 0;
  virtual Result<void> Notify(QpEvent notice) = 0;
  virtual Result<ib_uverbs_qp_attr> QpAttributes(std::uint32_t state) = 0;
};

// What can be said of a QP before any handshake.
Result<ib_uverbs_qp_attr> InitialQpAttributes(const HostContext& context, Addressing& ends);

// Each pair starts a handshake from this side, and takes up one that a peer started.

// A connection or a datagram service's lookup, by the id's QP type. With `ib_cm`.
Result<std::unique_ptr<Handshake>> ConnectOverIb(Handshake::Context context,
                                                 const Parameters& parameters);
std::unique_ptr<Handshake> AnswerOverIb(Handshake::Context context,
                                        std::unique_ptr<ib::Id> request);

// With `iw_cm`.
Result<std::unique_ptr<Handshake>> ConnectOverIwarp(Handshake::Context context,
                                                    const Parameters& parameters);
std::unique_ptr<Handshake> AnswerOverIwarp(Handshake::Context context,
                                           std::unique_ptr<iwarp::Connection> request);

// An iWARP request, as that device's driver gives it to rdma_cm.
Parameters ParametersOf(const iwarp::Event& request, const Device& device);

// An idle one, without a handler. Must not outlive the CM port.
std::unique_ptr<iwarp::Connection> NewIwarpConnection(HostContext& context, const CmPort& cm_port);

}  // namespace portcap::cma
