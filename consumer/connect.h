#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "portcap/consumer/connection.h"
#include "portcap/consumer/environment.h"

// Any thread may call these.
namespace portcap {

// `peer` is "ADDRESS:PORT" or "NAME:PORT", or several of them with commas between, all of one peer.
//
// The addresses are ranked, and each is tried soon after the one before. The first to connect is
// kept. If all fail, the error gives each one's cause, and the code of the one that got furthest.
Result<Connection, ConnectError> Connect(std::string_view peer,
                                         const ConnectionOptions& options = {},
                                         const Environment& environment = DefaultEnvironment());
Result<Connection, ConnectError> Connect(std::span<const Endpoint> peer,
                                         const ConnectionOptions& options = {},
                                         const Environment& environment = DefaultEnvironment());

// One connection to each of many peers, with several under way at once. The results are in their
// order. Each has the whole time limit, from when its turn comes. Of own_verbs, only a QP cannot be
// shared between them.
std::vector<Result<Connection, ConnectError>> ConnectEach(
    std::span<const std::string> peers, const ConnectionOptions& options = {},
    const Environment& environment = DefaultEnvironment());

// Connect without blocking. Every failure comes from the result's Poll or Await.
PendingConnection StartConnect(std::string_view peer, const ConnectionOptions& options = {},
                               const Environment& environment = DefaultEnvironment());
PendingConnection StartConnect(std::span<const Endpoint> peer,
                               const ConnectionOptions& options = {},
                               const Environment& environment = DefaultEnvironment());

}  // namespace portcap
