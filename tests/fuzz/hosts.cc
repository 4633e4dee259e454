#include "portcap/tests/fuzz/hosts.h"

#include "portcap/addr/resolve.h"
#include "portcap/addr/snapshot.h"
#include "portcap/tests/fuzz/target.h"

namespace portcap::fuzz {
namespace {

void CheckPath(const Host& host, const Address& destination, const std::optional<Address>& source) {
  const Result<Path, NoPath> path = Resolve(host, destination, source);
  if (!Succeeded(path)) return;
  const Port* port = FindPort(host.table, path->port.Name());
  Require(port != nullptr && *port == path->port, "a path's port is the host's");
  Require(!path->gid || std::ranges::count(port->gids, path->gid->gid, &GidEntry::gid) > 0,
          "a path's GID is its port's");
  Require(!path->pkey_entry || std::ranges::count(port->pkeys, *path->pkey_entry) > 0,
          "a path's pkey entry is its port's");
  if (path->obstacle) Succeeded(Result<void>(*path->obstacle));
}

IpAddress Neighbour(IpAddress address) {
  address.bytes.at(static_cast<std::size_t>(address.bits() / 8 - 1)) ^= 3;
  return address;
}

// The first few, or one host would take all the time.
template <typename T>
std::span<const T> Some(const std::vector<T>& items) {
  return std::span(items).first(std::min<std::size_t>(items.size(), 6));
}

}  // namespace

void CheckWrittenBack(const Host& host, bool utf8) {
  const std::string text = WriteSnapshot(host);
  const Result<Host> read = ReadSnapshot(text, "the copy");
  Require(static_cast<bool>(read), "a snapshot can be read back");
  Require(utf8 ? *read == host : WriteSnapshot(*read) == text, "a snapshot is read back the same");
}

void CheckResolves(const Host& host) {
  for (const Port& port : Some(host.table.ports)) {
    if (port.gids.empty()) continue;
    const IbAddress own{port.gids.back().gid,
                        port.pkeys.empty() ? kDefaultPkey : port.pkeys.back().pkey};
    IbAddress other = own;
    other.gid.bytes.back() ^= 3;
    CheckPath(host, own, std::nullopt);
    CheckPath(host, other, std::nullopt);
    CheckPath(host, other, own);
  }
  CheckPath(host, *IpAddress::Parse("203.0.113.250"), std::nullopt);
  CheckPath(host, *IpAddress::Parse("2001:db8:ffff::1"), std::nullopt);
  if (!host.ip) return;
  for (const LocalAddress& local : Some(host.ip->addresses)) {
    const IpAddress own = local.prefix.address.WithScope(local.link);
    CheckPath(host, own, std::nullopt);
    CheckPath(host, Neighbour(own), std::nullopt);
    CheckPath(host, Neighbour(own), own);
  }
}

}  // namespace portcap::fuzz
