#pragma once

#include <span>
#include <string_view>

#include "portcap/consumer/connection.h"
#include "portcap/consumer/environment.h"

// Any thread may call these.
namespace portcap {

// `peer` is "ADDRESS:PORT" or "NAME:PORT", or several of them with commas between, all of one peer.
//
// The addresses are ranked, and each is tried soon after the one before. The first to connect is
// kept. If all fail, the error gives each one's cause, and the code of the one that got furthest.
Result<Connection, ConnectError> Connect(std::string_view peer, const ConnectOptions& options = {},
                                         const Environment& environment = DefaultEnvironment());
Result<Connection, ConnectError> Connect(std::span<const Endpoint> peer,
                                         const ConnectOptions& options = {},
                                         const Environment& environment = DefaultEnvironment());

// The same without blocking. Every failure comes from the result's Poll or Await.
PendingConnection StartConnect(std::string_view peer, const ConnectOptions& options = {},
                               const Environment& environment = DefaultEnvironment());
PendingConnection StartConnect(std::span<const Endpoint> peer, const ConnectOptions& options = {},
                               const Environment& environment = DefaultEnvironment());

}  // namespace portcap
