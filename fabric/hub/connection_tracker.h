#pragma once

#include <cstdint>
#include <deque>

#include "portcap/fabric/network.h"

namespace portcap::fabric::hub {

// Follows all processes' ucma commands, to count connection requests and accepts and to tell which
// job made each request. Use it only in a turn of the fabric.
class ConnectionTracker {
 public:
  struct Caller {
    std::size_t host = 0;
    JobId job = 0;
    ucma::Session* session = nullptr;
  };

  // One end of a connection.
  struct Socket {
    TrafficCounter::End end;
    std::uint16_t local_port = 0;
    std::uint16_t remote_port = 0;
    IpAddress remote_address;
  };

  // Takes a command that succeeded.
  void Observe(Network& network, const Caller& caller, ByteView request, ByteView reply);

 private:
  void CountIfOutside(Network& network, const Caller& caller, std::uint32_t id, bool accepted);
  TrafficCounter::End ActiveEndOf(const Socket& passive) const;

  std::deque<Socket> active_;  // The latest that called connect, newest first.
};

}  // namespace portcap::fabric::hub
