#pragma once

#include <cstdint>
#include <optional>

#include "portcap/fabric/verbs/engine.h"
#include "portcap/fabric/verbs/frame.h"
#include "portcap/fabric/verbs/send_queue.h"

namespace portcap::fabric::verbs {

// The sending half of a reliable connection. It keeps a window of chunks in flight, and after a
// loss goes back to the first that is unanswered. iWARP's stream loses nothing, so has no timer.
class Requester {
 public:
  Requester(Qp& qp, SendQueue& queue);

  // Sends all that may be sent now.
  void Advance();

  void OnReply(const Frame& reply);

  // iWARP has no acknowledgements of its own: a SEND or WRITE that is in the stream has succeeded,
  // whatever then becomes of the connection.
  void CompleteStreamed();

  // Whether no message is under way.
  bool IsDrained() const;

  void Stop() { timer_.Stop(); }

  std::uint32_t next_psn() const { return PsnOf(sent_); }

 private:
  std::uint32_t PsnOf(std::uint64_t chunk) const;
  std::uint64_t ByteOf(std::uint64_t chunk) const;
  int FetchesBefore(const SendWqe& work) const;

  bool MaySend(const SendWqe& work) const;
  ibv_wc_status Send(const SendWqe& work);

  bool AcknowledgeBefore(std::uint64_t end);
  void AcknowledgeOne();
  void OnData(const Frame& reply);
  void OnNotReady(std::uint8_t timer_code);
  void OnRefusal(Op op);
  void OnGap();
  void OnTimer();
  void Retry();
  void Fail(ibv_wc_status status);

  Qp& qp_;
  SendQueue& queue_;
  Timer timer_;

  // Chunks, as the queue counts them: answered_ <= next_ <= sent_.
  std::uint64_t answered_ = 0;
  std::uint64_t next_ = 0;
  std::uint64_t sent_ = 0;

  // All since the last chunk was answered.
  struct Stall {
    int retries = 0;
    int rnr_retries = 0;
    bool saw_gap = false;
    bool awaits_receive = false;  // The timer is the responder's RNR delay.
  };
  Stall stall_;
};

}  // namespace portcap::fabric::verbs
