#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "portcap/consumer/connection.h"
#include "portcap/consumer/environment.h"

namespace portcap {

struct ConnectOptions : ConnectionOptions {
  std::optional<Address> source;
};

// Tries the addresses of one peer in turn, each for options.timeout, and keeps the first that
// connects. If all fail, the error gives each one's cause, and the code of the one that got
// furthest.
//
// Linux cannot call off an iWARP attempt. One that times out is left to a thread, which holds its
// queue pair until the kernel gives up too.
Result<Connection, ConnectError> Connect(std::span<const Endpoint> candidates,
                                         const ConnectOptions& options = {},
                                         const Environment& environment = DefaultEnvironment());

// `peer` is "ADDRESS:PORT" or "NAME:PORT".
Result<Connection, ConnectError> Connect(std::string_view peer, const ConnectOptions& options = {},
                                         const Environment& environment = DefaultEnvironment());

}  // namespace portcap
