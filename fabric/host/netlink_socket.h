#pragma once

#include <deque>
#include <functional>
#include <set>
#include <vector>

#include "portcap/base/io/poller.h"
#include "portcap/base/netlink.h"

namespace portcap::fabric::host {

struct NetlinkQuery {
  int type = 0;
  bool dump = false;
  ByteView payload;
};

// A failure has the errno that Linux gives.
using NetlinkAnswer = Result<std::vector<NetlinkMessage>>;

struct NetlinkNotice {
  int group = 0;
  NetlinkMessage message;
};

// The kernel's end of a program's netlink socket, over a Unix socket that keeps the bounds of
// datagrams. It never waits. Not thread-safe.
class NetlinkSocket {
 public:
  // The poller watches the connection already.
  NetlinkSocket(int connection, const Poller& poller, std::uint32_t port_id)
      : connection_(connection), poller_(poller), port_id_(port_id) {}

  // Takes one datagram, and gives the requests in it. They refer to it.
  struct Pending {
    NetlinkQuery query;
    ByteView whole;
  };
  std::vector<Pending> Take(ByteView datagram);

  void Reply(const Pending& request, const NetlinkAnswer& answer);

  // To a socket that has joined the group. As on Linux, one that does not read misses some.
  void Announce(const NetlinkNotice& notice);

  // While anything is left, the poller watches for room in place of requests.
  void Flush();

 private:
  void Queue(int type, int flags, std::uint32_t sequence, std::uint32_t port_id, ByteView payload);

  const int connection_;
  const Poller& poller_;
  const std::uint32_t port_id_;
  std::set<int> groups_;
  std::deque<NetlinkPayload> queue_;
};

}  // namespace portcap::fabric::host
