#pragma once

#include <memory>

#include "portcap/fabric/data_stream.h"
#include "portcap/fabric/real/socket_loop.h"

namespace portcap::fabric::real {

struct TcpEnds {
  const FabricPort* port = nullptr;
  Endpoint local;
  Endpoint remote;
};

// These streams are the kernel's TCP. When one is destroyed, its socket stays until the peer has
// had what was written. They must not outlive the loop.

Result<std::unique_ptr<DataStream>> DialTcp(SocketLoop& loop, const TcpEnds& ends);

// For an accepted socket. `pending` is kept until a QP takes the stream over, or the socket closes.
Result<std::unique_ptr<DataStream>> AdoptTcp(SocketLoop& loop, const TcpEnds& ends, Fd socket,
                                             std::shared_ptr<void> pending);

}  // namespace portcap::fabric::real
