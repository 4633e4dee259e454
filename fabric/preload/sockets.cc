// libc's socket calls.

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "portcap/base/bytes.h"
#include "portcap/fabric/preload/loopback.h"
#include "portcap/fabric/preload/netlink.h"
#include "portcap/fabric/preload/process.h"
#include "portcap/fabric/preload/start.h"
#include "portcap/fabric/preload/symbols.h"

namespace portcap::fabric::preload {
namespace {

// librdmacm would ask a real ibacm about simulated addresses.
bool IsIbacm(const sockaddr* name, socklen_t size) {
  constexpr std::size_t kPathAt = offsetof(sockaddr_un, sun_path);
  if (name == nullptr || size <= kPathAt || name->sa_family != AF_UNIX) return false;
  const ByteView bytes(reinterpret_cast<const std::byte*>(name), size);
  return TextOf(bytes.subspan(kPathAt)).ends_with("/run/ibacm.sock");
}

// Makes `call` with the name that the kernel should get.
template <typename Call>
auto Redirected(int fd, const sockaddr* name, socklen_t size, Use use, Call call)
    -> decltype(call(name, size)) {
  const std::optional<SocketName> given = SocketName::From(name, size);
  if (!given) return call(name, size);
  const Result<std::optional<SocketName>> instead = Redirect(fd, *given, use);
  if (!instead) return FailWith(instead.error().os_error);
  if (!*instead) return call(name, size);
  const sockaddr_storage storage = (*instead)->ToSockaddr();
  return call(reinterpret_cast<const sockaddr*>(&storage), (*instead)->size());
}

// Replaces a name that the kernel gave for `fd` with what the program should see. An IP address
// that did not fit in its `room` is left as it is.
void ShowName(int fd, Side side, sockaddr* name, socklen_t& size, socklen_t room) {
  if (name == nullptr) return;
  ShowNetlinkName(fd, side, name, size, room);
  const std::optional<SocketName> given =
      size <= room ? SocketName::From(name, size) : std::nullopt;
  const std::optional<SocketName> shown = given ? TranslateBack(fd, *given) : std::nullopt;
  if (!shown) return;
  const sockaddr_storage storage = shown->ToSockaddr();
  std::memcpy(name, &storage, shown->size());
}

// Makes `call`, which fills in `name`, and puts there what the program should see. `fd` is the
// socket that the name is of; empty if that is the call's result.
template <typename Call>
auto WithName(std::optional<int> fd, Side side, sockaddr* name, socklen_t* size, Call call) {
  const socklen_t room = name != nullptr && size != nullptr ? *size : 0;
  const auto result = call();
  if (result >= 0 && room > 0) ShowName(fd.value_or(result), side, name, *size, room);
  return result;
}

bool IsForSimulatedNetlink(int fd, const sockaddr* name, socklen_t size) {
  return name != nullptr && size >= sizeof(sa_family_t) && name->sa_family == AF_NETLINK &&
         IsSimulatedNetlink(fd);
}

}  // namespace
}  // namespace portcap::fabric::preload

using namespace portcap::fabric::preload;

// NOLINTBEGIN(bugprone-exception-escape): libc says noexcept, and only a misread Result throws.
extern "C" {

int socket(int domain, int type, int protocol) noexcept {
  StartOnHost();
  const std::optional<int> ours = domain == AF_NETLINK ? OpenNetlink(type, protocol) : std::nullopt;
  return ours ? *ours : PORTCAP_REAL(socket)(domain, type, protocol);
}

int setsockopt(int fd, int level, int optname, const void* optval, socklen_t optlen) noexcept {
  if (level == SOL_NETLINK && IsSimulatedNetlink(fd))
    return SetNetlinkOption(fd, optname, optval, optlen);
  return PORTCAP_REAL(setsockopt)(fd, level, optname, optval, optlen);
}

int bind(int fd, const sockaddr* addr, socklen_t len) noexcept {
  if (IsForSimulatedNetlink(fd, addr, len)) return BindNetlink(fd, addr, len);
  return Redirected(fd, addr, len, Use::kBind, [&](const sockaddr* name, socklen_t size) {
    return PORTCAP_REAL(bind)(fd, name, size);
  });
}

int connect(int fd, const sockaddr* addr, socklen_t len) {
  if (IsIbacm(addr, len)) return FailWith(ENOENT);
  if (IsForSimulatedNetlink(fd, addr, len)) return 0;
  return Redirected(fd, addr, len, Use::kConnect, [&](const sockaddr* name, socklen_t size) {
    return PORTCAP_REAL(connect)(fd, name, size);
  });
}

ssize_t sendto(int fd, const void* buf, size_t n, int flags, const sockaddr* addr,
               socklen_t addr_len) {
  return Redirected(fd, addr, addr_len, Use::kSend, [&](const sockaddr* name, socklen_t size) {
    return PORTCAP_REAL(sendto)(fd, buf, n, flags, name, size);
  });
}

ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  if (message == nullptr) return FailWith(EFAULT);
  const auto* given = static_cast<const sockaddr*>(message->msg_name);
  return Redirected(fd, given, message->msg_namelen, Use::kSend,
                    [&](const sockaddr* name, socklen_t size) {
                      msghdr copy = *message;
                      copy.msg_name = const_cast<sockaddr*>(name);
                      copy.msg_namelen = size;
                      return PORTCAP_REAL(sendmsg)(fd, &copy, flags);
                    });
}

int sendmmsg(int fd, mmsghdr* vmessages, unsigned vlen, int flags) {
  int count = 0;
  for (mmsghdr& message : std::span(vmessages, vlen)) {
    const ssize_t sent = sendmsg(fd, &message.msg_hdr, flags);
    if (sent < 0) return count > 0 ? count : -1;
    message.msg_len = static_cast<unsigned>(sent);
    ++count;
  }
  return count;
}

int accept(int fd, sockaddr* addr, socklen_t* addr_len) {
  return WithName({}, Side::kPeer, addr, addr_len,
                  [&] { return PORTCAP_REAL(accept)(fd, addr, addr_len); });
}

int accept4(int fd, sockaddr* addr, socklen_t* addr_len, int flags) {
  return WithName({}, Side::kPeer, addr, addr_len,
                  [&] { return PORTCAP_REAL(accept4)(fd, addr, addr_len, flags); });
}

ssize_t recvfrom(int fd, void* buf, size_t n, int flags, sockaddr* addr, socklen_t* addr_len) {
  return WithName(fd, Side::kPeer, addr, addr_len,
                  [&] { return PORTCAP_REAL(recvfrom)(fd, buf, n, flags, addr, addr_len); });
}

// _FORTIFY_SOURCE calls this.
ssize_t __recvfrom_chk(int fd, void* buf, size_t n, size_t room, int flags, sockaddr* addr,
                       socklen_t* addr_len) {
  if (n > room) std::abort();
  return recvfrom(fd, buf, n, flags, addr, addr_len);
}

ssize_t recvmsg(int fd, msghdr* message, int flags) {
  if (message == nullptr) return FailWith(EFAULT);
  return WithName(fd, Side::kPeer, static_cast<sockaddr*>(message->msg_name), &message->msg_namelen,
                  [&] { return PORTCAP_REAL(recvmsg)(fd, message, flags); });
}

int recvmmsg(int fd, mmsghdr* vmessages, unsigned vlen, int flags, timespec* tmo) {
  if (vmessages == nullptr) return FailWith(EFAULT);
  std::vector<socklen_t> rooms(vlen);
  std::ranges::transform(std::span(vmessages, vlen), rooms.begin(),
                         [](const mmsghdr& message) { return message.msg_hdr.msg_namelen; });
  const int count = PORTCAP_REAL(recvmmsg)(fd, vmessages, vlen, flags, tmo);
  for (std::size_t i = 0; std::cmp_less(i, count); ++i) {
    msghdr& message = vmessages[i].msg_hdr;
    ShowName(fd, Side::kPeer, static_cast<sockaddr*>(message.msg_name), message.msg_namelen,
             rooms[i]);
  }
  return count;
}

int getsockname(int fd, sockaddr* addr, socklen_t* len) noexcept {
  return WithName(fd, Side::kOwn, addr, len,
                  [&] { return PORTCAP_REAL(getsockname)(fd, addr, len); });
}

int getpeername(int fd, sockaddr* addr, socklen_t* len) noexcept {
  return WithName(fd, Side::kPeer, addr, len,
                  [&] { return PORTCAP_REAL(getpeername)(fd, addr, len); });
}

}  // extern "C"
// NOLINTEND(bugprone-exception-escape)
