#include "portcap/fabric/preload/loopback.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <unistd.h>

#include "portcap/base/bytes.h"
#include "portcap/fabric/preload/process.h"
#include "portcap/fabric/preload/symbols.h"

namespace portcap::fabric::preload {
namespace {

using Entry = NatTable::Entry;

Error Refuse(int os_error) { return {.os_error = os_error}; }

int OptionOf(int fd, int level, int option) {
  int value = 0;
  socklen_t size = sizeof value;
  getsockopt(fd, level, option, &value, &size);
  return value;
}

// `ask` is getsockname or getpeername.
template <typename Ask>
std::optional<SocketName> EndOf(int fd, Ask ask) {
  sockaddr_storage storage{};
  auto* name = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  return ask(fd, name, &size) == 0 ? SocketName::From(name, size) : std::nullopt;
}

// One use of one name on one socket. Each step gives the entry whose loopback address to use, or
// null.
class Redirection {
 public:
  Redirection(const NatTable& table, int fd, const SocketName& name)
      : table_(table), host_(HostName()), fd_(fd), name_(name) {}

  Result<const Entry*> Bind() const {
    if (name_.address.IsAny()) return BindWildcard();
    const Entry* entry = table_.Find(name_.address, host_);
    if (entry != nullptr ? entry->host != host_ : table_.Covers(name_.address)) {
      return Refuse(EADDRNOTAVAIL);
    }
    // A wildcard that had this port number must have let go of it.
    if (const Entry* wildcard = BoundWildcard(host_)) unlink(MarkOf(*wildcard).c_str());
    return entry;
  }

  Result<const Entry*> Reach() const {
    if (name_.address.IsAny() || name_.address.IsLoopback()) return BoundWildcard(host_);
    const Entry* entry = table_.Find(name_.address, host_);
    if (entry == nullptr) {
      if (table_.Covers(name_.address)) return Refuse(EHOSTUNREACH);
      return entry;
    }
    const Entry* wildcard = BoundWildcard(entry->host);
    return wildcard != nullptr ? wildcard : entry;
  }

  // So that the peer sees this host's address, and not 127.0.0.1.
  void ChooseSource() const {
    const std::optional<SocketName> own = EndOf(fd_, PORTCAP_REAL(getsockname));
    const Entry* source = table_.FindNearest(name_.address, host_);
    if (!own || own->port != 0 || source == nullptr || !table_.Covers(name_.address)) return;
    const SocketName name{name_.form, source->loopback_address};
    const sockaddr_storage storage = name.ToSockaddr();
    PORTCAP_REAL(bind)(fd_, reinterpret_cast<const sockaddr*>(&storage), name.size());
  }

 private:
  // A port number that the kernel picks clashes with no other host's, and may be a client's.
  const Entry* BindWildcard() const {
    if (name_.port == 0) return nullptr;
    const bool only_ipv6 = OptionOf(fd_, IPPROTO_IPV6, IPV6_V6ONLY) != 0;
    const Entry* wildcard = table_.FindWildcard(only_ipv6 ? Family::kInet6 : Family::kInet, host_);
    if (wildcard != nullptr) {
      const Fd mark(
          open(MarkOf(*wildcard).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
    }
    return wildcard;
  }

  // A socket of both families is bound at IPv4's.
  const Entry* BoundWildcard(std::string_view host) const {
    for (const Family family : {name_.address.family, Family::kInet}) {
      const Entry* wildcard = table_.FindWildcard(family, host);
      if (wildcard != nullptr && access(MarkOf(*wildcard).c_str(), F_OK) == 0) return wildcard;
    }
    return nullptr;
  }

  std::filesystem::path MarkOf(const Entry& wildcard) const {
    return RunDirectory().Wildcards() / fmt::format("{}-{}-{}",
                                                    wildcard.loopback_address.ToString(),
                                                    OptionOf(fd_, SOL_SOCKET, SO_TYPE), name_.port);
  }

  const NatTable& table_;
  const std::string host_;
  const int fd_;
  const SocketName name_;
};

// A wildcard's loopback address does not say which address was meant, but the connection's other
// end does.
const Entry* BehindWildcard(const NatTable& table, int fd, const Entry& wildcard) {
  const std::optional<SocketName> own = EndOf(fd, PORTCAP_REAL(getsockname));
  const std::optional<SocketName> peer = EndOf(fd, PORTCAP_REAL(getpeername));
  if (!own) return nullptr;
  const bool is_own = own->address == wildcard.loopback_address;
  if (!peer) return is_own ? &wildcard : nullptr;
  const Entry* other = table.FindByLoopback((is_own ? peer : own)->address);
  return other != nullptr ? table.FindNearest(other->prefix.address, wildcard.host) : nullptr;
}

}  // namespace

std::optional<SocketName> SocketName::From(const sockaddr* name, socklen_t size) {
  if (name == nullptr || size < sizeof(sockaddr_in)) return std::nullopt;
  if (name->sa_family != AF_INET && name->sa_family != AF_INET6) return std::nullopt;
  const Endpoint endpoint = *Endpoint::FromSockaddr(
      Load<sockaddr_storage>({reinterpret_cast<const std::byte*>(name), size}));
  return SocketName{static_cast<Family>(name->sa_family), std::get<IpAddress>(endpoint.address),
                    endpoint.port};
}

sockaddr_storage SocketName::ToSockaddr() const {
  if (address.IsAny()) return Endpoint{IpAddress{form}, port}.ToSockaddr();
  return Endpoint{form == address.family ? address : IpAddress{form, address.ToGid().bytes}, port}
      .ToSockaddr();
}

socklen_t SocketName::size() const {
  return form == Family::kInet ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
}

Result<std::optional<SocketName>> Redirect(int fd, const SocketName& name, Use use) {
  if (RunNetworking() != host::Networking::kShared || NatTable::IsInLoopbackRange(name.address))
    return std::nullopt;
  const NoCancel no_cancel;
  const NatTable* table = Addresses();
  if (table == nullptr) {
    // It might be an address of the fabric, and that of a stranger on the real network.
    if (name.address.IsLoopback()) return std::nullopt;
    return Refuse(ENETDOWN);
  }
  const Redirection redirection(*table, fd, name);
  const Entry* entry = PORTCAP_TRY(use == Use::kBind ? redirection.Bind() : redirection.Reach());
  if (entry == nullptr) return std::nullopt;
  if (const int off = 0; name.form == Family::kInet6) {
    setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off,
               sizeof off);  // Those loopback addresses are IPv4.
  }
  if (use == Use::kConnect) redirection.ChooseSource();
  return SocketName{name.form, entry->loopback_address, name.port};
}

std::optional<SocketName> TranslateBack(int fd, const SocketName& name) {
  if (RunNetworking() != host::Networking::kShared) return std::nullopt;
  const NatTable* table = NatTable::IsInLoopbackRange(name.address) ? Addresses() : nullptr;
  const Entry* entry = table != nullptr ? table->FindByLoopback(name.address) : nullptr;
  if (entry != nullptr && entry->prefix.address.IsAny()) entry = BehindWildcard(*table, fd, *entry);
  if (entry == nullptr) return std::nullopt;
  const IpAddress& address = entry->prefix.address;
  if (name.form == Family::kInet && address.family == Family::kInet6) return std::nullopt;
  return SocketName{name.form, address, name.port};
}

}  // namespace portcap::fabric::preload
