#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "portcap/addr/address.h"
#include "portcap/base/io/line_stream.h"
#include "portcap/base/json.h"
#include "portcap/base/result.h"

namespace portcap::ping {

// A TCP connection that carries one JSON document a line. Each message has `timeout` in all,
// however slowly it comes. Not thread-safe.
class ControlChannel {
 public:
  // To the first of a server's addresses that answers.
  static Result<ControlChannel> Dial(std::span<const Endpoint> candidates, Duration timeout);

  const Endpoint& peer() const { return peer_; }
  Result<IpAddress> LocalAddress() const;

  // Whether something has come, be it only the end.
  bool HasInput() const;

  // The error for a peer that breaks the protocol.
  Error Foreign(std::string_view why) const;

  template <typename Message>
  Result<void> Send(Message message) {
    return SendText(WriteJson([&](Json& json) { Describe(json, message); }, JsonLayout::kOneLine));
  }

  template <typename Message>
  Result<Message> Receive() {
    Message message;
    PORTCAP_TRY(ReceiveInto([&](Json& json) { Describe(json, message); }, Message::kMaxLength));
    return message;
  }

 private:
  friend class ControlListener;

  ControlChannel(Fd socket, const Endpoint& peer, Duration timeout);

  Result<void> SendText(std::string_view text);
  Result<void> ReceiveInto(const std::function<void(Json&)>& describe, std::size_t longest);
  Error Explain(const Error& failure) const;

  LineStream lines_;
  Endpoint peer_;
  Duration timeout_;
};

// Listening TCP sockets.
class ControlListener {
 public:
  // Listens on those of `locals` that the host has, at one port number, and fails if that is none.
  static Result<ControlListener> Open(std::span<const Endpoint> locals);

  const std::vector<Endpoint>& endpoints() const { return endpoints_; }

  // One is readable when somebody calls.
  std::vector<int> fds() const;

  // Does not wait. Empty if nobody is calling.
  Result<std::optional<ControlChannel>> Answer(Duration timeout) const;

 private:
  Result<void> Add(const Endpoint& local);

  std::vector<Fd> sockets_;
  std::vector<Endpoint> endpoints_;
};

}  // namespace portcap::ping
