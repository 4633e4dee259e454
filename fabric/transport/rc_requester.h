#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "portcap/fabric/transport/congestion.h"
#include "portcap/fabric/transport/qp_context.h"
#include "portcap/wire/ib/transport.h"

namespace portcap::fabric::transport {

// The sending half of a reliable connection. It keeps a window of packets in flight, and after a
// loss goes back to the first that is unacknowledged. A long READ is asked for in parts, so that
// the same window paces its response.
class RcRequester {
 public:
  RcRequester(QpContext& qp, ib::Service service) : qp_(qp), service_(service) {}

  bool SendNext();    // False if it has to wait.
  void StartTimer();  // If packets are in flight, and none runs.
  void OnResponse(const ib::Burst& response);
  void OnProbeAnswer();
  void ExcuseRetry() { excused_ = true; }  // The next is not for a loss that a wire would have.
  void Stop() { timer_.reset(); }

  bool IsDrained() const { return front_start_ >= sent_; }
  std::uint32_t next_psn() const { return PsnOf(sent_); }

 private:
  std::uint32_t PsnOf(std::uint64_t packet) const;
  std::uint32_t PacketsOf(const SendWqe& work) const;

  std::uint32_t Allowance(const SendWqe& work) const;
  ibv_wc_status Send(SendWqe& work, std::uint32_t packets);

  void OnResponsePacket(const ib::Burst& response);
  ibv_wc_status TakeData(const ib::Burst& response);
  bool AcknowledgeBefore(std::uint64_t end);
  void Acknowledge(std::uint64_t packets);
  void OnNak(std::uint8_t syndrome);
  void OnRnrNak(std::uint8_t timer_code);
  void OnGap();
  void Retry();
  void Rewind();

  QpContext& qp_;
  const ib::Service service_;
  CongestionWindow window_;
  std::optional<Timer> timer_;

  // Packets are counted from the first ever: front_start_ <= acknowledged_ <= next_ <= sent_.
  std::uint64_t front_start_ = 0;  // Of the queue's first work.
  std::uint64_t acknowledged_ = 0;
  std::uint64_t next_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t sent_at_loss_ = 0;  // Losses before this one have shrunk the window already.

  std::size_t index_ = 0;  // Of the work that next_ lies in.
  std::uint64_t start_ = 0;
  Fifo<std::uint64_t> fetch_ends_;  // Of each READ or atomic request in flight.
  Fifo<std::uint64_t> part_ends_;   // The same, as they were first sent. Going back keeps these.

  // All since the last packet was acknowledged.
  struct Stall {
    int retries = 0;
    int rnr_retries = 0;
    bool saw_gap = false;
    bool timed_out = false;
    bool awaits_receive = false;  // The timer is the responder's RNR delay.
  };
  Stall stall_;
  bool probing_ = false;
  bool excused_ = false;
};

}  // namespace portcap::fabric::transport
