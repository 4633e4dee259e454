#pragma once

#include <optional>
#include <string>

#include "portcap/base/testing.h"
#include "portcap/consumer/connect.h"
#include "portcap/consumer/listener.h"

// A helper that cannot do its job throws, which fails the test.
namespace portcap {

// Only a failing test waits this long.
inline constexpr Duration kLongWait = std::chrono::seconds(30);

struct Meeting {
  Result<Connection, ConnectError> client = Error{};
  Result<Connection, ConnectError> server = Error{.cause = "no request came"};
};

// Drives both ends on this thread, polling each only when its descriptor is readable.
Meeting Meet(PendingConnection call, Listener& listener, const ConnectionOptions& options = {});

// The next completion, by way of the descriptor.
Result<ibv_wc, TransferError> PollFor(Connection& connection);

// Sends the text from one end, and gives what the other received.
std::string Carry(Connection& from, Connection& to, const std::string& text = "hello");

// Makes each call that connecting and accepting make through the environments fail in turn, on each
// side. `server` is to listen at `address`. Whatever was made must have gone by the time that
// `all_gone` is true. Gives how many calls there were.
int FailEachStep(Environment client, Environment server, const std::string& address,
                 const std::function<bool()>& all_gone);

// Disconnects, destroys and fails the two ends of connections from two threads at once.
void RaceEndings(Environment client, Environment server, const std::string& address, int rounds);

}  // namespace portcap
