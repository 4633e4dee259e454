#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "portcap/consumer/connection.h"
#include "portcap/consumer/environment.h"

namespace portcap {

// A peer that asks to connect. Destroying it unanswered refuses the peer. It may outlive its
// listener, and move to another thread.
class Request {
 public:
  const Path& path() const { return path_; }
  const Endpoint& peer() const { return peer_; }

  // InfiniBand and RoCE pad it with zeros.
  ByteView private_data() const { return offer_.private_data; }

  // Whether they succeed or fail, these use up the request.
  Result<Connection, ConnectError> Accept(const ConnectionOptions& options = {}) &&;
  Result<void> Reject(ByteView private_data = {}) &&;

 private:
  friend class Listener;

  Request(CmId id, Environment environment)
      : id_(std::move(id)), environment_(std::move(environment)) {}

  CmId id_;
  Environment environment_;
  Path path_;
  Endpoint peer_;
  CmParameters offer_;
};

// Takes requests on some addresses. A wildcard serves every port, also those that come later.
// Not thread-safe.
class Listener {
 public:
  // "ADDRESS:PORT", "NAME:PORT", or ":PORT" for every address. Port 0 picks a free one.
  static Result<Listener> Open(std::string_view local,
                               const Environment& environment = DefaultEnvironment());

  // Listens on those of `locals` that the host can serve, and fails if that is none.
  static Result<Listener> Open(std::span<const Endpoint> locals,
                               const Environment& environment = DefaultEnvironment());

  // With the port numbers that were given out.
  const std::vector<Endpoint>& endpoints() const { return endpoints_; }

  // kRejected means that one request could not be taken, for want of a descriptor say. After that,
  // as after kTimedOut, the listener still works.
  Result<Request> AwaitRequest(Duration timeout = kForever);

 private:
  explicit Listener(Environment environment) : environment_(std::move(environment)) {}

  static Result<Listener> OpenOnce(std::span<const Endpoint> locals,
                                   const Environment& environment);
  Result<void> Add(Endpoint local);
  Result<Request> TakeRequest(const CmEvent& event);

  Environment environment_;
  std::shared_ptr<Channel> channel_;
  std::vector<CmId> ids_;
  std::vector<Endpoint> endpoints_;
};

}  // namespace portcap
