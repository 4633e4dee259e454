#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "portcap/consumer/connect.h"
#include "portcap/consumer/listener.h"

namespace portcap::ping {

struct ClientOptions {
  std::uint32_t rounds = 3;
  std::uint32_t payload_size = 4096;
  Duration timeout = kDefaultTimeout;  // For connecting, and for each operation.
  std::optional<Address> source;
};

struct ClientReport {
  Path path;
  Endpoint peer;
  Duration connect{};
  std::vector<Duration> write;
  std::vector<Duration> send;  // To the peer's verdict.
  std::vector<Duration> read;
};

// Succeeds only if every byte of every round arrived intact.
Result<ClientReport, ConnectError> RunClient(std::span<const Endpoint> candidates,
                                             const ClientOptions& options,
                                             const Environment& environment);

// Serves one client until it disconnects. Returns the number of rounds, and fails if that is fewer
// than the client announced.
Result<std::uint32_t> Serve(Request request, Duration timeout);

// The data of this operation, such as "SEND", is not the round's pattern.
Error Corrupt(std::string_view operation, std::uint32_t round);

}  // namespace portcap::ping
