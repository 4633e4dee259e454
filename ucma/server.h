#pragma once

#include <functional>
#include <memory>

#include "portcap/cma/manager.h"

namespace portcap::ucma {

// A process.
struct Client {
  std::uint64_t identity = 0;  // Ids migrate only between the sessions of one.
  bool privileged = false;     // May bind port numbers below 1024.
};

// One open channel. Destroying it destroys its ids. Must not outlive its server.
class Session {
 public:
  ~Session();

  // As Channel::Execute, with the errno in `os_error`.
  Result<void> Execute(ByteView request, std::span<std::byte> reply);

  std::uint32_t handle() const;
};

// Not thread-safe.
class Server {
 public:
  explicit Server(cma::Manager& manager);

  // `on_ready` is told each time that the session's queue of events fills or empties.
  std::unique_ptr<Session> Open(Client client, std::function<void(bool)> on_ready);
};

}  // namespace portcap::ucma
