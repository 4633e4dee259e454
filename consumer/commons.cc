#include "portcap/consumer/commons.h"

#include <algorithm>

namespace portcap {

std::shared_ptr<Commons> MakeCommons() { return std::make_shared<Commons>(); }

Commons::PathQuery Commons::StartPathQuery(int most) {
  for (int now = path_queries_; now < std::max(most, 1);) {
    if (path_queries_.compare_exchange_weak(now, now + 1)) return PathQuery(this);
  }
  return nullptr;
}

Commons::Key Commons::KeyOf(const Provider& provider, const Port& port) {
  return {reinterpret_cast<std::uintptr_t>(provider.query_interface), provider.self,
          port.device.name, port.device.index};
}

std::shared_ptr<const Domain> Commons::FindDomain(const Provider& provider, const Port& port) {
  const std::scoped_lock lock(mutex_);
  const auto found = domains_.find(KeyOf(provider, port));
  return found == domains_.end() ? nullptr : found->second.lock();
}

Result<std::shared_ptr<const Domain>> Commons::OpenDomain(const Environment& environment,
                                                          const Port& port) {
  std::shared_ptr<const Domain> domain =
      PORTCAP_TRY(Domain::Open(environment.provider, port, environment.provider_owner));
  const std::scoped_lock lock(mutex_);
  std::erase_if(domains_, [](const auto& entry) { return entry.second.expired(); });
  domains_[KeyOf(environment.provider, port)] = domain;
  return domain;
}

}  // namespace portcap
