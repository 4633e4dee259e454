#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "portcap/fabric/transport/iwarp_sender.h"
#include "portcap/fabric/transport/qp_context.h"
#include "portcap/wire/iwarp/ddp.h"

namespace portcap::fabric::transport {

// Reads an iWARP stream. It acts only on whole FPDUs, and ends the connection at the first fault.
class IwarpReceiver {
 public:
  IwarpReceiver(QpContext& qp, IwarpSender& sender) : qp_(qp), sender_(sender) {}

  void Open(const iwarp::Handover& handover);
  void OnBytes(ByteView bytes);  // Cut anywhere.

 private:
  // Segments in a row of one message, whose memory is checked once for all.
  struct Run {
    std::span<const iwarp::Segment> segments;
    std::uint32_t size = 0;

    const iwarp::SegmentHeader& first() const { return segments.front().header; }
    const iwarp::SegmentHeader& last() const { return segments.back().header; }
    void PlaceIn(MemoryCursor memory) const;
  };

  // The program learns of it by an event, or by the completion of the receive or the READ.
  struct Fault {
    iwarp::TerminateCode code;
    std::optional<ibv_event_type> event = IBV_EVENT_QP_REQ_ERR;
    std::optional<ibv_wc_status> receive_status;
    std::optional<ibv_wc_status> read_status;
  };
  using Outcome = std::optional<Fault>;

  std::size_t TakeFpdus(ByteView bytes);
  void TakeRun(const Run& run);

  // After a fault all is as it was, so a run can be tried again segment by segment.
  Outcome Execute(const Run& run);
  Outcome PlaceWrite(const Run& run);
  Outcome PlaceReadResponse(const Run& run);
  Outcome PlaceSend(const Run& run);
  Outcome TakeReadRequest(const iwarp::Segment& segment);
  void OnTerminate(const iwarp::Segment& segment);

  QpContext& qp_;
  IwarpSender& sender_;
  Bytes partial_;  // The start of an FPDU.
  std::vector<iwarp::Segment> segments_;

  std::uint32_t send_msn_ = 1;
  std::uint32_t read_msn_ = 1;
  std::uint64_t send_placed_ = 0;
  std::uint32_t response_placed_ = 0;
  bool awaits_empty_response_ = false;  // To the READ with which the handshake ended.
};

}  // namespace portcap::fabric::transport
