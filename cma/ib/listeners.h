#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "portcap/cma/ib/agent.h"

namespace portcap::ib {

// The service IDs that equal `id` under `mask`.
struct Services {
  std::uint64_t id = 0;
  std::uint64_t mask = Id::kFullMask;
};

// Who hears which services. No service has two listeners.
class Listeners {
 public:
  // Returns what to remove later. ID 0 with the full mask takes a free ID. Fails with EBUSY.
  Result<Services> Add(Services wanted, RequestHandler heard);
  void Remove(Services services);

  // Null if nobody listens. Shared, so that a handler survives removing itself.
  std::shared_ptr<RequestHandler> Find(std::uint64_t service_id) const;

 private:
  using ById = std::map<std::uint64_t, std::shared_ptr<RequestHandler>>;

  bool Overlaps(Services services) const;
  Result<Services> FindFree();

  std::map<std::uint64_t, ById> by_mask_;  // Masks are few.
  std::uint64_t last_offered_ = 0;
};

}  // namespace portcap::ib
