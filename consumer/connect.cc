#include "portcap/consumer/connect.h"

#include "portcap/consumer/connect/dialer.h"

namespace portcap {

PendingConnection StartConnect(std::string_view peer, const ConnectionOptions& options,
                               const Environment& environment) {
  return PendingConnection(DialOnce(DialOf(peer, options, environment)), options);
}

PendingConnection StartConnect(std::span<const Endpoint> peer, const ConnectionOptions& options,
                               const Environment& environment) {
  Dial dial{
      .endpoints = {peer.begin(), peer.end()}, .options = options, .environment = environment};
  return PendingConnection(DialOnce(std::make_shared<Dial>(std::move(dial))), options);
}

Result<Connection, ConnectError> Connect(std::string_view peer, const ConnectionOptions& options,
                                         const Environment& environment) {
  return StartConnect(peer, options, environment).Await({kForever, options.stop});
}

Result<Connection, ConnectError> Connect(std::span<const Endpoint> peer,
                                         const ConnectionOptions& options,
                                         const Environment& environment) {
  return StartConnect(peer, options, environment).Await({kForever, options.stop});
}

}  // namespace portcap
