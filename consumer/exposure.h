#pragma once

#include <memory>

#include "portcap/consumer/remote_memory.h"

namespace portcap {

class Registration;

// One peer's access to a slice of a buffer. Destroying it revokes the access, and a request that
// the peer makes afterwards ends the connection. It may outlive its connection and its buffer, and
// be destroyed on any thread.
class [[nodiscard]] Exposure {
 public:
  Exposure(Exposure&&) noexcept = default;
  Exposure& operator=(Exposure other) noexcept;
  ~Exposure();

  // What to tell the peer.
  const RemoteRegion& region() const { return region_; }

 private:
  friend class RegistrationCache;

  Exposure(RemoteRegion region, std::weak_ptr<Registration> registration)
      : region_(region), registration_(std::move(registration)) {}

  RemoteRegion region_;
  std::weak_ptr<Registration> registration_;
};

}  // namespace portcap
