#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "portcap/base/fd.h"
#include "portcap/base/result.h"
#include "portcap/fabric/host/directory.h"
#include "portcap/fabric/host/namespaces.h"

// What a process asks of the HostServer. Each connection starts with one Request and its Reply.
namespace portcap::fabric::host {

struct Request {
  enum class Kind : std::uint32_t {
    kFiles,       // Makes the host's files.
    kDevices,     // The same for a reader of its RDMA devices, with the counters as they are now.
    kNamespaces,  // The reply brings them, in a run that has any.
    kNetlink,     // The connection then stands for a netlink socket.
  };

  Kind kind = Kind::kFiles;
  std::array<char, 256> host{};

  // For kNetlink.
  int protocol = 0;
  std::uint32_t port_id = 0;
  std::uint64_t network = 0;  // The caller's NetworkNamespaceId.
};

struct Reply {
  std::uint32_t place = 0;  // The host's, in the description.

  // A failure has a cause.
  ErrorCode code = ErrorCode::kSystem;
  int os_error = 0;
  std::array<char, 512> cause{};
  std::array<char, 512> remedy{};
};

// The os_error for a caller that has made a network namespace of its own, and should ask the
// kernel.
inline constexpr int kForeignNetwork = EXDEV;

// In place of a netlink message, this sets the multicast groups that a socket hears.
struct Subscription {
  int group = 0;
  int joined = 0;
};

struct Granted {
  Fd connection;
  std::size_t place = 0;
  std::optional<Namespaces> namespaces;
};

// The connection blocks, and closes on exec.
Result<Granted> Ask(const Directory& run, Request::Kind kind, std::string_view host,
                    int protocol = 0);

// The server's side. It never waits, since the connection is new.
void Answer(int connection, const Result<std::size_t>& place, const Namespaces* namespaces);

// What getsockname gives for a connection that stands for a netlink socket.
std::uint32_t PortIdOf(int connection);

}  // namespace portcap::fabric::host
