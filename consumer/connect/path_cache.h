#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "portcap/addr/resolve.h"
#include "portcap/ucma/cm_id.h"

namespace portcap {

using SharedPath = std::shared_ptr<const Path>;

// The paths of one Host. Each is worked out once, and shared by those who take it. Thread-safe.
class PathCache {
 public:
  explicit PathCache(std::shared_ptr<const Host> host) : host_(std::move(host)) {}

  const Host& host() const { return *host_; }

  // Resolve's answer, unless it has an obstacle.
  Result<SharedPath> To(const Address& destination, const std::optional<Address>& source);

  // The one that an id is really on.
  Result<SharedPath> Of(const CmBinding& binding);

 private:
  static constexpr std::size_t kMaxKept = 4096;

  using AddressKey = std::array<std::byte, 48>;  // A sockaddr of any family.
  using Key = std::tuple<AddressKey, AddressKey, const Port*>;
  static AddressKey KeyOf(const std::optional<Address>& address);

  template <typename Find>
  Result<SharedPath> GetOrCompute(const Key& key, Find find);

  const std::shared_ptr<const Host> host_;
  std::mutex mutex_;
  std::map<Key, SharedPath> known_;  // Guarded by mutex_.
};

// Whether the id is on this path's port and source address.
bool IsOn(const Path& path, const CmBinding& binding);

// Whatever their links: the kernel does not always say those.
bool IsSame(const Address& a, const Address& b);

}  // namespace portcap
