#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>

#include "portcap/consumer/environment.h"
#include "portcap/provider/domain.h"

namespace portcap {

// Thread-safe.
class Commons {
 public:
  struct EndQuery {
    void operator()(Commons* commons) const { --commons->path_queries_; }
  };
  using PathQuery = std::unique_ptr<Commons, EndQuery>;

  // The right to have one query in flight. Null while `most` others hold it.
  PathQuery StartPathQuery(int most);

  // The domain that others on the port's device are using, so that they share registrations. Null
  // if there are none: nothing keeps an unused device open.
  std::shared_ptr<const Domain> FindDomain(const Provider& provider, const Port& port);

  // Opens the device anew. FindDomain gives this one from now on.
  Result<std::shared_ptr<const Domain>> OpenDomain(const Environment& environment,
                                                   const Port& port);

 private:
  // A device that is removed and added again keeps its name, but not its index.
  using Key = std::tuple<std::uintptr_t, void*, std::string, std::optional<int>>;
  static Key KeyOf(const Provider& provider, const Port& port);

  std::atomic<int> path_queries_ = 0;
  std::mutex mutex_;
  std::map<Key, std::weak_ptr<const Domain>> domains_;  // Guarded by mutex_.
};

}  // namespace portcap
