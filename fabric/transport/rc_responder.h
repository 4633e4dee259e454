#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "portcap/fabric/transport/congestion.h"
#include "portcap/fabric/transport/executor.h"
#include "portcap/fabric/transport/qp_context.h"
#include "portcap/wire/ib/transport.h"

namespace portcap::fabric::transport {

// The receiving half of a reliable connection. It carries out each request once and in order, and
// answers in the same order as fast as the link allows. What waits is bounded by the read depth.
class RcResponder {
 public:
  RcResponder(QpContext& qp, ib::Service service) : qp_(qp), service_(service) {}

  void OnRequest(const ib::Burst& request);
  bool SendNext();  // False if it has nothing to send, or has to wait.
  void Stop() { tick_.reset(); }

  bool OwesResponse() const { return !responses_.empty() || acknowledgement_; }
  bool HasAcknowledgedAll() const { return acknowledged_ >= placed_; }  // SENDs and WRITEs.
  std::uint32_t expected_psn() const { return PsnOf(executed_); }

 private:
  // What is still to be sent of the answer to a READ or an atomic.
  struct Response {
    std::uint64_t packet = 0;  // The next, counted as executed_ is.
    std::uint32_t msn = 0;
    bool repeated = false;
    std::optional<std::uint64_t> original;  // Only an atomic's has it.
    std::uint32_t srq = 0;
    ibv_sge source{};
    std::uint32_t sent = 0;  // Bytes.
  };

  struct Acknowledgement {
    std::uint8_t syndrome = 0;
    std::uint32_t psn = 0;
  };

  std::uint32_t PsnOf(std::uint64_t packet) const;
  std::uint64_t EndOf(const Response& response) const;

  void OnRequestPacket(const ib::Burst& request);
  RequestFault Execute(const ib::Burst& request);
  RequestFault CheckFetch(const ib::Headers& request, unsigned access) const;
  RequestFault ExecuteRead(const ib::Headers& request);
  std::variant<std::uint64_t*, RequestFault> OpenWord(const ib::Headers& request, unsigned access);
  RequestFault ExecuteAtomicWrite(const ib::Burst& request);
  RequestFault ExecuteAtomic(const ib::Headers& request);
  void OnDuplicate(const ib::Headers& request, std::uint32_t behind);
  void Refuse(RequestFault fault, std::uint32_t psn);

  bool SendResponse();
  void SendAcknowledgement();

  QpContext& qp_;
  const ib::Service service_;
  Executor executor_{qp_};

  std::uint64_t executed_ = 0;  // Packets.
  std::uint64_t placed_ = 0;    // Of those, up to the end of the last SEND or WRITE.
  std::uint64_t acknowledged_ = 0;
  std::uint32_t msn_ = 0;
  bool complained_ = false;  // The requester knows which packet is awaited.
  Fifo<Response> atomics_;   // The latest, for when a response is lost.

  std::vector<Response> responses_;
  std::optional<Acknowledgement> acknowledgement_;  // It follows them.
  bool failing_ = false;                            // The QP fails once that has been sent.
  std::optional<ibv_event_type> failure_event_;
  Pacer pacer_;
  std::optional<Timer> tick_;
};

}  // namespace portcap::fabric::transport
