#include "portcap/consumer/events/host_watch.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/consumer/connect/explain.h"

namespace portcap {
namespace {

// By index where there is one, since a device can be renamed.
const Port* FindSame(const Host& host, const Port& port) {
  const auto found = std::ranges::find_if(host.table.ports, [&](const Port& other) {
    const bool indexed = port.device.index && other.device.index;
    return other.number == port.number && (indexed ? other.device.index == port.device.index
                                                   : other.device.name == port.device.name);
  });
  return found == host.table.ports.end() ? nullptr : &*found;
}

// Never by index: the kernel moves entries from slot to slot.
const GidEntry* FindSame(const Port& port, const GidEntry& entry) {
  const auto found = std::ranges::find_if(port.gids, [&](const GidEntry& other) {
    return std::tie(other.gid, other.type, other.netdev) ==
           std::tie(entry.gid, entry.type, entry.netdev);
  });
  return found == port.gids.end() ? nullptr : &*found;
}

bool HasLostLink(const Host& host, const Path& path) {
  // An InfiniBand connection does not run over the IPoIB interface that gave it its address.
  if (path.port.Has(Cap::kTechIb) || !path.netdev) return false;
  const Link* link = FindLink(host.links, *path.netdev);
  return link != nullptr && (!link->up || link->carrier == false);
}

bool HasLostAddress(const Host& host, const Path& path) {
  const auto* ip = std::get_if<IpAddress>(&path.source);
  return ip != nullptr && host.ip &&
         std::ranges::none_of(host.ip->addresses, [&](const LocalAddress& local) {
           return local.prefix.address == ip->WithScope(0);
         });
}

Error Lost(ErrorCode code, std::string cause) {
  return {code, std::move(cause), "reconnect, over another port if there is one"};
}

// Why a path of this host can carry nothing: its device, port, link, address, GID or pkey is gone.
std::optional<Error> FindFault(const Host& host, const Path& path) {
  const std::string name = path.port.Name();
  const Port* port = FindSame(host, path.port);
  if (port == nullptr) {
    if (std::ranges::count(host.table.unread, path.port.device.name, &UnreadDevice::name) > 0) {
      return std::nullopt;
    }
    return ExplainEvent({.type = CmEventType::kDeviceRemoval}, path.port, {});
  }
  if (port->state && !IsActive(*port)) {
    return Lost(ErrorCode::kPortDown, fmt::format("{} is now {}", name, NameOf(*port->state)));
  }
  // Some drivers leave the port active.
  if (HasLostLink(host, path)) {
    return Lost(ErrorCode::kPortDown,
                fmt::format("{}, the link of {}, is down", *path.netdev, name));
  }
  if (HasLostAddress(host, path)) {
    return Lost(ErrorCode::kAddressNotLocal,
                fmt::format("the address {} was removed", ToString(path.source)));
  }
  // On Ethernet, GIDs follow the address, and vanish for a moment when a bond fails over.
  if (!port->Has(Cap::kTechIb)) return std::nullopt;
  if (path.gid && !port->unknown.contains("gids") && FindSame(*port, *path.gid) == nullptr) {
    return Lost(ErrorCode::kNoGid,
                fmt::format("{} no longer has the GID {}", name, path.gid->gid.ToString()));
  }
  if (path.pkey && !port->unknown.contains("pkeys") && FindPkey(*port, *path.pkey) == nullptr) {
    return Lost(ErrorCode::kNoPkey,
                fmt::format("{} is no longer in partition {}", name, path.pkey->ToString()));
  }
  return std::nullopt;
}

}  // namespace

Result<HostWatch> HostWatch::Start(std::shared_ptr<HostSource> source) {
  HostWatch watch(std::move(source));
  PORTCAP_TRY(watch.Read());
  return watch;
}

Result<void> HostWatch::Read() {
  std::shared_ptr<const Latch> next_change = PORTCAP_TRY(source_->NextChange());
  host_ = PORTCAP_TRY(source_->Current());
  if (next_change != next_change_) ++generation_;
  next_change_ = std::move(next_change);
  return {};
}

void HostWatch::Refresh() {
  unreadable_ = !Read();
  if (unreadable_) next_change_.reset();
}

std::optional<Error> HostWatch::Follow(SharedPath& path) {
  const std::shared_ptr<const Host> before = host_;
  Refresh();
  if (host_ == before) return std::nullopt;
  // A fault that was there all along is the table's lag: the path has worked since.
  std::optional<Error> fault = FindFault(*host_, *path);
  if (fault && fault != FindFault(*before, *path)) return fault;
  const Port* port = FindSame(*host_, path->port);
  const GidEntry* gid = port != nullptr && path->gid ? FindSame(*port, *path->gid) : nullptr;
  if (gid == nullptr || *gid == path->gid) return std::nullopt;
  // The caller may hold a reference to the one before.
  auto both = std::make_shared<std::pair<Path, SharedPath>>(*path, path);
  both->first.gid = *gid;
  path = SharedPath(both, &both->first);
  return std::nullopt;
}

void HostWatch::AddTo(WaitSet& wait_set) const {
  if (next_change_) wait_set.Add(next_change_);
  if (unreadable_) wait_set.WakeAfter(std::chrono::seconds(1));
}

}  // namespace portcap
