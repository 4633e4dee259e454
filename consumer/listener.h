#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "portcap/consumer/connection.h"
#include "portcap/consumer/environment.h"

namespace portcap {

// A peer that asks to connect. Destroying it unanswered refuses the peer. It may outlive its
// listener and move between threads, but only one may use it at a time.
class Request {
 public:
  Request(Request&&) noexcept;
  Request& operator=(Request&&) noexcept;
  ~Request();

  const Path& path() const;
  const Endpoint& peer() const;

  // InfiniBand and RoCE pad it with zeros.
  ByteView private_data() const { return offer_.private_data; }

  // Whether they succeed or fail, these use up the request.
  Result<Connection, ConnectError> Accept(const ConnectionOptions& options = {}) &&;
  Result<PendingConnection, ConnectError> StartAccept(const ConnectionOptions& options = {}) &&;
  Result<void> Reject(ByteView private_data = {}) &&;

 private:
  friend class Listener;

  Request(std::unique_ptr<ConnectionState> connection_state, CmParameters offer);

  std::unique_ptr<ConnectionState> connection_state_;
  CmParameters offer_;
};

// Takes requests on some addresses. A wildcard serves every port, also those that come later. A
// loopback address serves this host's own programs, on any port. It may move between threads, but
// only one may use it at a time.
class Listener {
 public:
  // "ADDRESS:PORT", "NAME:PORT", or ":PORT" for every address. Port 0 picks a free one.
  static Result<Listener> Open(std::string_view local,
                               const Environment& environment = DefaultEnvironment());

  // Fails if the host can serve none of `locals`. It takes up the others as it becomes able to.
  static Result<Listener> Open(std::span<const Endpoint> locals,
                               const Environment& environment = DefaultEnvironment());

  Listener(Listener&&) noexcept;
  Listener& operator=(Listener&&) noexcept;
  ~Listener();

  // Those that it serves now, with the port numbers that were given out.
  std::vector<Endpoint> endpoints() const;

  // kRejected means that one request could not be taken, for want of a descriptor say, and
  // kDeviceRemoved that an address is not served until its device is back. After any failure the
  // listener still works.
  Result<Request> AwaitRequest(const Wait& wait = kForever);

  // The same without blocking. In an event loop, call it until it gives nothing; fd() is readable
  // when it is worth calling again.
  Result<std::optional<Request>> PollRequest();
  Result<int> fd();

  // In place of fd(): the group gives kReady with this tag when it is worth calling PollRequest.
  // The connections that are accepted join a group by their own options.
  Result<void> JoinGroup(const PollGroup& group, std::uint64_t tag);

 private:
  class State;

  explicit Listener(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
  std::unique_ptr<WaitSetFd> wait_set_fd_;  // Made on demand.
  std::unique_ptr<GroupMember> member_;     // Null unless it is in a poll group.
};

}  // namespace portcap
