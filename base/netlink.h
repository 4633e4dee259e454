#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "portcap/base/bytes.h"
#include "portcap/base/fd.h"
#include "portcap/base/result.h"

struct nl_sock;

namespace portcap {

// A view of a run of netlink attributes.
class Attributes {
 public:
  explicit Attributes(ByteView bytes) : bytes_(bytes) {}

  // The payload of every attribute of this type.
  std::vector<ByteView> All(int type) const;
  std::optional<ByteView> Find(int type) const;
  Attributes Nested(int type) const { return Attributes(Find(type).value_or(ByteView())); }
  std::optional<std::string> Text(int type) const;

  template <Plain T>
  std::optional<T> Get(int type) const {
    const std::optional<ByteView> payload = Find(type);
    return payload ? std::optional(Load<T>(*payload)) : std::nullopt;
  }

 private:
  ByteView bytes_;
};

// The attributes of a message that starts with a fixed Header.
template <Plain Header>
Attributes AttributesAfter(ByteView message) {
  static_assert(sizeof(Header) % 4 == 0, "netlink would pad this header");
  return Attributes(message.subspan(std::min(sizeof(Header), message.size())));
}

// A netlink socket for questions to the kernel. Not thread-safe.
class Netlink {
 public:
  struct Request {
    int type = 0;
    bool dump = false;
    ByteView header;
    std::vector<std::pair<int, ByteView>> attributes;
  };

  static Result<Netlink> Open(int protocol);

  // The payload of each reply. A dump that a change interrupts is made again.
  Result<std::vector<Bytes>> Ask(const Request& request);

 private:
  explicit Netlink(nl_sock* socket);

  std::unique_ptr<nl_sock, void (*)(nl_sock*)> socket_;
};

// A netlink socket for what the kernel announces. It never waits. Not thread-safe.
class NetlinkListener {
 public:
  // Fails unless the kernel has at least one of the multicast groups.
  static Result<NetlinkListener> Open(int protocol, std::initializer_list<int> groups);

  int fd() const { return fd_.get(); }

  // Hands over each datagram that waits. False if the kernel had to drop some.
  bool Drain(const std::function<void(ByteView)>& take);

 private:
  explicit NetlinkListener(Fd fd) : fd_(std::move(fd)) {}

  Fd fd_;
};

// The type and payload of each message in a datagram.
std::vector<std::pair<int, ByteView>> MessagesIn(ByteView datagram);

}  // namespace portcap
