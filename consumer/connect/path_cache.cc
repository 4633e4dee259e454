#include "portcap/consumer/connect/path_cache.h"

#include <algorithm>

namespace portcap {
namespace {

bool IsBound(const Port& port, const CmBinding& binding) {
  if (port.number != binding.port) return false;
  // Only the index is unique: rxe and siw on one netdev have the same GUID.
  if (port.device.index && binding.device_index) return port.device.index == binding.device_index;
  return port.device.node_guid == Guid{binding.node_guid};
}

// A request over RoCE or InfiniBand brings its link-local addresses without their link.
Address WithLink(const Host& host, const Port& port, const Address& address) {
  const auto* ip = std::get_if<IpAddress>(&address);
  if (ip == nullptr || !ip->IsLinkLocal() || ip->scope != 0 || !host.ip) return address;
  for (const LocalAddress& local : host.ip->addresses) {
    const Link* link = FindLink(host.links, local.link);
    if (local.prefix.address != *ip || link == nullptr) continue;
    if (port.HasNetdev(link->name)) return ip->WithScope(link->index);
  }
  return address;
}

}  // namespace

bool IsOn(const Path& path, const CmBinding& binding) {
  const std::optional<Endpoint> local = Endpoint::FromSockaddr(binding.source);
  return IsBound(path.port, binding) && local && IsSame(local->address, path.source);
}

bool IsSame(const Address& a, const Address& b) {
  const auto* one = std::get_if<IpAddress>(&a);
  const auto* other = std::get_if<IpAddress>(&b);
  return one != nullptr && other != nullptr ? one->WithScope(0) == other->WithScope(0) : a == b;
}

PathCache::AddressKey PathCache::KeyOf(const std::optional<Address>& address) {
  return address ? Load<AddressKey>(BytesOf(Endpoint{*address}.ToSockaddr())) : AddressKey{};
}

template <typename Find>
Result<SharedPath> PathCache::GetOrCompute(const Key& key, Find find) {
  std::unique_lock lock(mutex_);
  if (const auto known = known_.find(key); known != known_.end()) return known->second;
  lock.unlock();
  auto path = std::make_shared<const Path>(PORTCAP_TRY(find()));
  lock.lock();
  if (known_.size() == kMaxKept) known_.clear();
  return known_.try_emplace(key, std::move(path)).first->second;
}

Result<SharedPath> PathCache::To(const Address& destination, const std::optional<Address>& source) {
  return GetOrCompute({KeyOf(destination), KeyOf(source), nullptr}, [&]() -> Result<Path> {
    Path path = PORTCAP_TRY(Resolve(*host_, destination, source));
    if (path.obstacle) return *path.obstacle;
    return path;
  });
}

Result<SharedPath> PathCache::Of(const CmBinding& binding) {
  const auto port = std::ranges::find_if(
      host_->table.ports, [&](const Port& candidate) { return IsBound(candidate, binding); });
  const std::optional<Endpoint> local = Endpoint::FromSockaddr(binding.source);
  const std::optional<Endpoint> peer = Endpoint::FromSockaddr(binding.destination);
  if (port == host_->table.ports.end() || !local || !peer) {
    return Error{.code = ErrorCode::kDeviceRemoved,
                 .cause = "rdma_cm chose a device that is not in the table",
                 .remedy = "try again; if it lasts, see whether `portcap ports` lists the device"};
  }
  return GetOrCompute({KeyOf(peer->address), KeyOf(local->address), &*port}, [&]() -> Result<Path> {
    // On a host of that one port, Resolve finds the GID and pkey that go with it. A peer's request
    // may well arrive on a port that we would not have chosen.
    const Host narrowed{.table = {.ports = {*port}}, .links = host_->links, .ip = host_->ip};
    Path path =
        Resolve(narrowed, peer->address, WithLink(*host_, *port, local->address))
            .value_or({.port = *port, .source = local->address, .destination = peer->address});
    path.rejected.clear();
    return path;
  });
}

}  // namespace portcap
