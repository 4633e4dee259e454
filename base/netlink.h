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

// The payload of a message or of a nested attribute, as it is being built.
class NetlinkPayload {
 public:
  NetlinkPayload() = default;
  template <Plain Header>
  explicit NetlinkPayload(const Header& header) {
    Append(BytesOf(header));
  }

  NetlinkPayload& Put(int type, ByteView value);
  NetlinkPayload& Put(int type, const NetlinkPayload& nested) { return Put(type, nested.bytes()); }
  NetlinkPayload& PutText(int type, const std::string& text);

  // The type is always spelled out, since it gives the attribute's size.
  template <Plain T>
  NetlinkPayload& Put(int type, std::type_identity_t<T> value) {
    return Put(type, BytesOf(value));
  }

  // Pads them to netlink's alignment.
  NetlinkPayload& Append(ByteView bytes);

  ByteView bytes() const { return bytes_; }
  bool operator==(const NetlinkPayload&) const = default;

 private:
  Bytes bytes_;
};

struct NetlinkMessage {
  int type = 0;
  NetlinkPayload payload;

  bool operator==(const NetlinkMessage&) const = default;
};

// A netlink socket for requests to the kernel. Not thread-safe.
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

  // Returns once the kernel has made the change. What exists already is no failure.
  Result<void> Change(const NetlinkMessage& message, int flags = 0);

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
