#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <thread>

#include "portcap/base/fd.h"
#include "portcap/fabric/fabric.h"
#include "portcap/fabric/packet_buffer.h"

namespace portcap::fabric {

// Puts the ports of a fabric from DescribeLocalHost on their interfaces: RoCE v2 over UDP sockets
// and iWARP over TCP, on a thread of its own. It needs no privilege.
class RealNetwork {
 public:
  // The fabric runs in real time, and has no QPs yet. `allocate` makes room for what comes in.
  static Result<std::unique_ptr<RealNetwork>> Start(
      const Fabric& fabric, std::function<PacketBuffer(std::size_t)> allocate);

  RealNetwork(const RealNetwork&) = delete;
  RealNetwork& operator=(const RealNetwork&) = delete;
  ~RealNetwork();

  // For when no QP is left. Waits for what is still on its way out, and fails if any stream's peer
  // has not taken all its data.
  Result<void> Finish() const;

 private:
  class Sockets;

  explicit RealNetwork(std::shared_ptr<NetworkRunner> runner) : runner_(std::move(runner)) {}
  void Run();

  const std::shared_ptr<NetworkRunner> runner_;
  Sockets* sockets_ = nullptr;  // The fabric owns them.
  Fd stop_;
  std::thread thread_;
};

}  // namespace portcap::fabric
