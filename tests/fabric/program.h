#pragma once

#include <rdma/rdma_user_cm.h>

#include <memory>
#include <optional>
#include <string_view>

#include "portcap/fabric/fabric.h"
#include "portcap/ucma/cm_id.h"

namespace portcap::fabric {

sockaddr_storage At(std::string_view address, std::uint16_t port);

// A process on a fabric's host, with one channel, and ids of one port space. It never waits.
class Program {
 public:
  static Result<Program> Start(Fabric& fabric, std::string_view host,
                               rdma_ucm_port_space space = RDMA_PS_TCP);

  Result<CmId> CreateId() const;
  Result<CmId> Listen(const sockaddr_storage& address) const;
  CmId Adopt(const CmEvent& request) const;

  // Empty if none is queued.
  std::optional<CmEvent> NextEvent() const;

  // Closes the channel, and leaves its ids to the connection manager.
  void Die();

 private:
  class MortalChannel;

  Program(std::shared_ptr<MortalChannel> channel, rdma_ucm_port_space space)
      : channel_(std::move(channel)), space_(space) {}

  std::shared_ptr<MortalChannel> channel_;
  rdma_ucm_port_space space_;
};

}  // namespace portcap::fabric
