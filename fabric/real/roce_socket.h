#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "portcap/fabric/real/burst_joiner.h"
#include "portcap/fabric/real/socket_loop.h"
#include "portcap/wire/ib/transport.h"

namespace portcap::fabric::real {

// RoCE v2 at one address of a port, over an ordinary UDP socket. It computes and checks invariant
// CRCs, and has the kernel cut and join bursts where it can. Must not outlive the loop.
class RoceSocket {
 public:
  static Result<std::unique_ptr<RoceSocket>> Open(SocketLoop& loop, const FabricPort& port,
                                                  const IpAddress& address);

  RoceSocket(SocketLoop& loop, const FabricPort& port, const IpAddress& address, Fd socket);
  RoceSocket(const RoceSocket&) = delete;
  RoceSocket& operator=(const RoceSocket&) = delete;
  ~RoceSocket() { loop_.Forget(socket_.get()); }

  // While the interface is too busy, packets wait with their charges, and their QPs take turns.
  void Send(Packet packet, Charge charge);

 private:
  struct Outgoing {
    Packet packet;
    ib::Burst burst;
    Charge charge;
    std::shared_ptr<void> unfinished;
    std::uint32_t sent = 0;  // Packets.
  };

  void Flush();
  bool SendSome(Outgoing& outgoing);
  void Receive();
  void Take(msghdr& message, ByteView bytes);

  SocketLoop& loop_;
  const FabricPort& port_;
  const IpAddress address_;
  const int link_;
  const Fd socket_;
  BurstJoiner joiner_;
  std::unique_ptr<std::byte[]> room_;              // To receive into.
  std::map<QpName, std::deque<Outgoing>> queues_;  // None is empty. The CM's has no name.
  QpName last_served_;
  bool full_ = false;
  bool kernel_cuts_ = true;
  bool takes_flow_labels_ = true;
};

}  // namespace portcap::fabric::real
