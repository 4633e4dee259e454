#include "portcap/fabric/host/request.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

#include "portcap/base/bytes.h"

namespace portcap::fabric::host {
namespace {

struct Enclosure {
  std::size_t length = CMSG_LEN(sizeof descriptors);
  int level = SOL_SOCKET;
  int type = SCM_RIGHTS;
  std::array<int, Namespaces::kCount> descriptors{};
};
static_assert(sizeof(Enclosure) == CMSG_SPACE(sizeof Enclosure::descriptors));

template <std::size_t Size>
std::array<char, Size> Field(std::string_view text) {
  std::array<char, Size> field{};
  text.copy(field.data(), Size - 1);
  return field;
}

Error Unreachable(const Directory& run, int os_error) {
  return {ErrorCode::kUnavailable,
          fmt::format("cannot reach the hosts of {}: {}", run.root.native(), ErrnoText(os_error)),
          "run the program under a `portcap sim` that is still running, as the same user",
          os_error};
}

Result<Fd> Connect(const Directory& run) {
  sockaddr_un address{.sun_family = AF_UNIX};
  run.HostSocket().native().copy(address.sun_path, sizeof address.sun_path - 1);
  Fd fd(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (!fd) return SystemError("make a socket to the fabric", errno);
  const auto* name = reinterpret_cast<const sockaddr*>(&address);
  if (TEMP_FAILURE_RETRY(connect(fd.get(), name, sizeof address)) == 0) return fd;
  return Unreachable(run, errno);
}

}  // namespace

Result<Granted> Ask(const Directory& run, Request::Kind kind, std::string_view host, int protocol) {
  Granted granted{PORTCAP_TRY(Connect(run))};
  const int fd = granted.connection.get();
  const Request request{kind, Field<sizeof request.host>(host), protocol, PortIdOf(fd),
                        NetworkNamespaceId()};
  std::ignore = send(fd, &request, sizeof request, MSG_NOSIGNAL);  // A refusal may have come first.

  Reply reply;
  Enclosure enclosure;
  iovec part{&reply, sizeof reply};
  msghdr message{.msg_iov = &part,
                 .msg_iovlen = 1,
                 .msg_control = &enclosure,
                 .msg_controllen = sizeof enclosure};
  const auto receive = [&] { return TEMP_FAILURE_RETRY(recvmsg(fd, &message, MSG_CMSG_CLOEXEC)); };
  auto size = receive();
  if (size < 0 && errno == ECONNRESET) size = receive();  // A refusal leaves the request unread.
  if (size != sizeof reply) return Unreachable(run, size < 0 ? errno : ECONNRESET);
  if (reply.cause.front() != '\0') {
    return Error{reply.code, std::string(TextOf(BytesOf(reply.cause))),
                 std::string(TextOf(BytesOf(reply.remedy))), reply.os_error};
  }
  if ((message.msg_flags & MSG_CTRUNC) != 0) return SystemError("take a host's namespaces", EMFILE);
  if (message.msg_controllen > 0) granted.namespaces.emplace(enclosure.descriptors);
  granted.place = reply.place;
  return granted;
}

void Answer(int connection, const Result<std::size_t>& place, const Namespaces* namespaces) {
  Reply reply{.place = static_cast<std::uint32_t>(place.value_or(0))};
  if (!place) {
    const Error& error = place.error();
    reply = {0, error.code, error.os_error, Field<sizeof reply.cause>(error.cause),
             Field<sizeof reply.remedy>(error.remedy)};
  }
  Enclosure enclosure;
  iovec part{&reply, sizeof reply};
  msghdr message{.msg_iov = &part, .msg_iovlen = 1};
  if (namespaces != nullptr) {
    enclosure.descriptors = namespaces->descriptors();
    message.msg_control = &enclosure;
    message.msg_controllen = sizeof enclosure;
  }
  sendmsg(connection, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

// The inode's number is unique, and is the same for every copy of the descriptor.
std::uint32_t PortIdOf(int connection) {
  struct stat status{};
  fstat(connection, &status);
  return static_cast<std::uint32_t>(status.st_ino);
}

}  // namespace portcap::fabric::host
