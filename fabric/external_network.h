#pragma once

#include <cstdint>
#include <memory>

#include "portcap/addr/address.h"
#include "portcap/base/result.h"
#include "portcap/fabric/data_stream.h"
#include "portcap/fabric/uplink.h"

namespace portcap::fabric {

// Where the packets and calls of a fabric's one host go, if they are not for that host itself. The
// fabric calls it in a turn, and no call calls back.
class ExternalNetwork {
 public:
  virtual ~ExternalNetwork() = default;

  // A RoCE v2 packet or burst, which may be lost.
  virtual void Send(Packet packet, Charge charge) = 0;

  // As cma::Network's. A refusal may come later, as the stream's end.
  virtual Result<std::unique_ptr<iwarp::Stream>> Dial(const Endpoint& local,
                                                      const Endpoint& remote) = 0;
  virtual Result<std::shared_ptr<void>> Listen(const Endpoint& local, bool one_family) = 0;
};

}  // namespace portcap::fabric
