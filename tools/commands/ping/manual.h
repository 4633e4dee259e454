#pragma once

#include <functional>
#include <stop_token>

#include "portcap/base/wait.h"
#include "portcap/consumer/environment.h"
#include "portcap/tools/commands/ping/control_channel.h"
#include "portcap/tools/commands/ping/messages.h"

// `ping` over queue pairs that are wired by hand: their details cross a TCP socket.
namespace portcap::ping {

struct ManualOptions {
  Choices own;
  Choices peer;  // Only its devices and GID index are read.
  bool sweep = false;
  std::uint32_t rounds = 3;
  Duration timeout = kDefaultTimeout;  // For each message on TCP, and each transfer.
  // For a pair's first packets. Some cards take many seconds to give up, whatever they are told.
  Duration probe_timeout = std::chrono::seconds(2);
  std::string token;
};

struct Timings {
  std::vector<Duration> write;
  std::vector<Duration> send;
  std::vector<Duration> read;
};

struct PairReport {
  std::string client_port;
  std::string server_port;
  bool of_one_kind = true;
  std::optional<Plan> plan;  // Empty if the tables ruled the pair out.
  std::optional<Failure> failure;
  Timings timings;
};

struct ManualReport {
  Endpoint server;
  std::optional<std::string> client_host;
  std::optional<std::string> server_host;
  std::vector<std::string> server_ports;
  std::vector<PairReport> pairs;  // One; or for a sweep all, in a row for each port of the client.
};

// A pair that fails is in the report. An error means that the run could not be finished.
Result<ManualReport> RunManualClient(std::span<const Endpoint> candidates,
                                     const ManualOptions& options, const Environment& environment);

struct ManualServerOptions {
  Choices choices;
  bool once = false;
  Duration timeout = kDefaultTimeout;
  // A client learns nothing of the host until it has proved that it holds one of these.
  std::vector<std::string> tokens;

  // These are called from many threads. The client's words in an outcome are not printable yet.
  std::function<void(const Endpoint& client, const Outcome&)> on_outcome;
  std::function<void(const Error&)> on_error;
};

// Serves until it is stopped. With `once` it serves one run, and returns whether every pair passed;
// what would have gone to `on_error` is then returned. A client with the wrong token is no run, so
// that it can come again with the right one.
Result<bool> RunManualServer(const ControlListener& board, const ManualServerOptions& options,
                             const Environment& environment, const std::stop_token& stop = {});

// The ports that `choices` names, as the planner needs them. Never empty.
Result<Side> SideOf(const Host& host, const Choices& choices, Role role);

}  // namespace portcap::ping
