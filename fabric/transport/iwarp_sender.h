#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "portcap/fabric/transport/qp_context.h"
#include "portcap/fabric/uplink.h"
#include "portcap/wire/iwarp/ddp.h"

namespace portcap::fabric::transport {

// Writes an iWARP stream: the QP's own requests, and its responses to the peer's READs, by turns
// and a whole message at a time. iWARP has no acknowledgements, so a SEND or a WRITE is done once
// the stream has taken it.
class IwarpSender {
 public:
  explicit IwarpSender(QpContext& qp) : qp_(qp) {}

  // Nothing is sent before this.
  void Open(const StreamOpened& opened);
  void Advance();

  // False if the peer has more READs in flight than it may.
  bool QueueResponse(const iwarp::SegmentHeader& header, const iwarp::ReadRequest& request);

  // The oldest READ whose response has not come whole, and its MSN. Null if there is none.
  const SendWqe* AwaitedRead();
  std::uint32_t awaited_msn() const { return read_msn_ - reads_in_flight_; }
  void FinishRead();

  // Tells the peer what it has done wrong. The caller then fails the QP.
  void SendTerminate(const iwarp::Terminate& cause);

 private:
  struct Response {
    iwarp::SegmentHeader header;  // The request's.
    iwarp::ReadRequest request;
  };

  // Each is false if it has to wait.
  bool TakeTurn() { return responding_ ? SendResponse() : SendRequest(); }
  bool SendRequest();
  bool SendResponse();

  ibv_wc_status SendRead(const SendWqe& work);
  ibv_wc_status SendData(SendWqe& work);
  void CompleteSent();
  std::uint32_t MaxPayload(const iwarp::SegmentHeader& header) const;
  std::uint32_t NextPart(const iwarp::SegmentHeader& header, std::uint32_t length) const;
  void SendPart(iwarp::SegmentHeader header, std::uint32_t length, MemoryCursor source);

  QpContext& qp_;
  std::uint32_t fpdu_size_ = 0;  // The largest. Zero until the stream is open.
  std::uint32_t send_msn_ = 1;
  std::uint32_t read_msn_ = 1;

  std::size_t index_ = 0;  // Of the first work that has not been sent whole.
  std::uint32_t reads_in_flight_ = 0;
  Fifo<Response> responses_;

  bool responding_ = false;   // Whose turn it is.
  std::uint32_t offset_ = 0;  // In the message that is being sent.
};

iwarp::TerminateCode RdmapCodeOf(Denial denial);

// Where the response to a READ is to be placed.
inline ibv_sge SinkOf(const SendWqe& read) { return read.sges.empty() ? ibv_sge{} : read.sges[0]; }

}  // namespace portcap::fabric::transport
