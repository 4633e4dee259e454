#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "portcap/base/bytes.h"
#include "portcap/base/clock.h"
#include "portcap/consumer/data/send_chain.h"

namespace portcap {

// Requests that may not be posted yet: those made during the handshake, and on iWARP those of the
// side that accepted, until the peer's first frame has come. Thread-safe, so that a timer can
// release them while the program is elsewhere.
class SendHold {
 public:
  explicit SendHold(ibv_qp* qp) : qp_(qp) {}

  // False once it has been released: the caller then posts them itself.
  bool Add(std::span<const ibv_send_wr> requests);
  bool empty() const;

  // From now on Poll releases it once `is_over` says so. That runs only while the QP exists.
  void ReleaseWhen(std::function<bool()> is_over);

  // Each gives what ibv_post_send did, once it has been released by any thread.
  std::optional<int> Poll();
  int Release();

  // The QP is about to stop or go. What is held is never posted.
  void Abandon();

 private:
  // What a request points to.
  struct Payload {
    std::vector<ibv_sge> entries;
    Bytes inline_data;
  };

  void ReleaseLocked();

  mutable std::mutex mutex_;  // Guards all below.
  ibv_qp* qp_;
  std::vector<ibv_send_wr> held_;
  std::list<Payload> payloads_;
  std::function<bool()> is_over_;
  std::optional<int> outcome_;
};

}  // namespace portcap
