#pragma once

#include <fmt/core.h>

#include <future>
#include <mutex>

#include "portcap/base/testing.h"
#include "portcap/fabric/file/file.h"
#include "portcap/fabric/simulation/simulation.h"
#include "portcap/tools/commands/ping/manual.h"

namespace portcap::ping {

// For what should happen at once. Only a failing test waits this long.
inline constexpr Duration kTimeout = std::chrono::seconds(20);

inline constexpr char kToken[] = "the tests' token";

inline ControlListener OnLoopback() {
  return Must(ControlListener::Open(std::array{Endpoint{IpAddress::Parse("127.0.0.1").value()}}));
}

// A server that keeps what it would print.
class TestServer {
 public:
  TestServer(Environment environment, ManualServerOptions options) {
    options.tokens = {kToken};
    options.on_outcome = [](const Endpoint&, const Outcome&) {};
    options.on_error = [this](const Error& error) {
      const std::scoped_lock lock(mutex_);
      errors_.push_back(error);
    };
    result_ = std::async(std::launch::async, [this, options, own = std::move(environment)] {
      return RunManualServer(board_, options, own, stop_.get_token());
    });
  }
  ~TestServer() { stop_.request_stop(); }

  const std::vector<Endpoint>& endpoints() const { return board_.endpoints(); }

  // Of one with `once`.
  Result<bool> AwaitVerdict() { return result_.get(); }

  std::vector<Error> StopForErrors() {
    stop_.request_stop();
    result_.wait();
    return errors_;
  }

 private:
  ControlListener board_ = OnLoopback();
  std::stop_source stop_;
  std::mutex mutex_;
  std::vector<Error> errors_;
  std::future<Result<bool>> result_;
};

// The hosts "a", the client's, and "b" of a fabric in this process. Their TCP is loopback.
struct TestHosts {
  explicit TestHosts(fabric::Description description = fabric::BuiltinFabric())
      : simulation(Must(fabric::Simulation::Start(std::move(description)))),
        client(Must(simulation.EnvironmentOn("a"))),
        server(Must(simulation.EnvironmentOn("b"))) {}

  // From the keys of a fabric file: those of its top, and those of each host.
  TestHosts(std::string_view top, std::string_view a, std::string_view b)
      : TestHosts(Must(fabric::ParseFabric(
            fmt::format("format = 1\n{}\n[[host]]\nname = 'a'\n{}\n[[host]]\nname = 'b'\n{}", top,
                        a, b),
            "test.toml"))) {}

  // Also checks that a server with `once` ends, with the client's verdict.
  ManualReport Run(ManualOptions options, const Choices& choices = {}) const {
    options.timeout = options.probe_timeout = kTimeout;
    options.token = kToken;
    TestServer once(server, {.choices = choices, .once = true, .timeout = kTimeout});
    ManualReport report = Must(RunManualClient(once.endpoints(), options, client));
    const bool failed = std::ranges::any_of(report.pairs, [&](const PairReport& pair) {
      return pair.failure && (pair.of_one_kind || report.pairs.size() == 1);
    });
    EXPECT_EQ(Must(once.AwaitVerdict()), !failed);
    return report;
  }

  PairReport Ping(const Choices& own = {}, const Choices& choices = {}) const {
    return Run({.own = own}, choices).pairs.at(0);
  }

  fabric::Simulation simulation;
  Environment client;
  Environment server;
};

}  // namespace portcap::ping
