#pragma once

#include "portcap/consumer/data/queue_pair.h"
#include "portcap/consumer/datagram.h"
#include "portcap/consumer/events/id_event_queue.h"

namespace portcap {

// The QP's attachment to a group, and the id that holds the port's. It must not outlive the QP.
class Membership {
 public:
  Membership(IdEventQueue id, QueuePair& queue_pair, const ibv_ah_attr& group,
             Destination destination)
      : id_(std::move(id)),
        queue_pair_(queue_pair),
        group_(group),
        destination_(std::move(destination)) {}
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership() { verbs().detach_mcast(queue_pair_.qp(), &group_.grh.dgid, group_.dlid); }

  Result<void> Attach() {
    const int os_error = verbs().attach_mcast(queue_pair_.qp(), &group_.grh.dgid, group_.dlid);
    if (os_error != 0) return SystemError("attach the queue pair to the group", os_error);
    return {};
  }

  const Destination& destination() const { return destination_; }

 private:
  const BaseVerbs& verbs() const { return queue_pair_.domain()->verbs(); }

  IdEventQueue id_;
  QueuePair& queue_pair_;
  ibv_ah_attr group_;
  Destination destination_;
};

}  // namespace portcap
