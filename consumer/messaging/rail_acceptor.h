#pragma once

#include <list>
#include <optional>

#include "portcap/consumer/listener.h"
#include "portcap/consumer/messaging/rail_dialer.h"

namespace portcap::messaging {

void Reject(Request request, Hello::Kind why);

// The handshakes of the rails that a peer adds to its session.
class RailAcceptor {
 public:
  // The context and the tags must outlive it.
  RailAcceptor(const Context& context, Tags& tags) : context_(context), tags_(tags) {}

  // The request has shown the session's key. One that fails is the peer's to make again.
  void Accept(Request request, const Rails& rails);

  // The handshake with that tag may have got further.
  std::optional<NewRail> OnReady(std::uint64_t tag);

  // The peer has given that rail up.
  void Abandon(std::uint32_t rail);

 private:
  struct Handshake {
    Rail::Identity identity;
    std::unique_ptr<FrameQueue> frames;
    PendingConnection pending;
  };

  const Context& context_;
  Tags& tags_;
  std::uint32_t last_rail_ = 0;
  std::list<Handshake> handshakes_;
};

}  // namespace portcap::messaging
