#pragma once

#include <cstdint>
#include <optional>

#include "portcap/fabric/verbs/fifo.h"
#include "portcap/fabric/verbs/frame.h"
#include "portcap/fabric/verbs/receive_queue.h"

namespace portcap::fabric::verbs {

class Qp;
struct ReceiveTarget;

// The receiving half of a reliable connection. It carries out each request once, in order, and
// answers at once.
class Responder {
 public:
  explicit Responder(Qp& qp) : qp_(qp) {}

  void OnRequest(const Frame& request);

  // Completes the receive that a message was part of the way through, if there is one.
  void Flush();

  std::uint32_t expected_psn() const;

 private:
  struct AtomicResult {
    std::uint32_t psn;
    std::uint64_t found;
  };

  // Each returns the reply to send: kData if that has been sent already.
  Op Execute(const Frame& request);
  Op TakeSend(const Frame& request, const ReceiveTarget& inbox);
  Op TakeWrite(const Frame& request, const ReceiveTarget& inbox);
  Op ServeRead(const Header& request, const ReceiveTarget& inbox);
  Op ServeAtomic(const Header& request, const ReceiveTarget& inbox);

  bool IsAllowed(const Header& request) const;
  void OnDuplicate(const Header& request);
  void Refuse(const Header& request, Op refusal);

  bool Claim(const Header& request, const ReceiveTarget& inbox);
  void Complete(const Header& request, const ReceiveTarget& inbox, ibv_wc_status status);

  void Reply(Op op, std::uint32_t psn);
  void ReplyWithData(const Header& request, ByteView data);

  Qp& qp_;
  std::uint32_t executed_ = 0;  // Chunks.
  bool complained_ = false;     // The requester knows which chunk is awaited.
  bool reported_ = false;       // A completion has told the program of the failure.

  std::optional<Header> unfinished_;  // The latest chunk of a message that has more.
  std::optional<Receive> receive_;
  std::uint32_t receive_srq_ = 0;

  Fifo<AtomicResult> atomics_;  // The latest, for when a reply is lost.
};

}  // namespace portcap::fabric::verbs
