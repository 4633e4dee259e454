#include "portcap/tools/commands/sim/pair.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "portcap/base/text.h"
#include "portcap/tools/lab/process_tree.h"
#include "portcap/tools/lab/server_watch.h"

namespace portcap::sim {
namespace {

constexpr Duration kBetweenLooks = std::chrono::milliseconds(10);

// All our descendants count as the server's processes: it is watched only before the client has
// started and after it has ended.
class PairRun {
 public:
  PairRun(const Pair& pair, const SimRun& sim_run, Children& children)
      : pair_(pair), sim_run_(sim_run), children_(children), watch_(sim_run.Probe()) {}

  Result<Ending> Run() {
    const std::string& command = pair_.server.command;
    server_ = PORTCAP_TRY(
        Start("server", pair_.daemon ? lab::AsDaemon(command) : command, pair_.server.host));
    if (!AwaitReady()) return NeverListened();
    const pid_t client = PORTCAP_TRY(Start("client", pair_.client.command, pair_.client.host));
    if (!children_.AwaitUntil([&] { return Ended(client) || Failed(server_); })) return CutShort();
    if (Failed(server_)) {
      AwaitEnd(client, lab::kGrace);
      return EndingOf("server", server_);
    }
    if (!Failed(client)) return AfterGoodClient();
    // The server may be about to say what went wrong.
    AwaitSettled();
    return EndingOf("client", client);
  }

 private:
  Result<pid_t> Start(const char* role, const std::string& command, const std::string& host) {
    SpawnOptions options = PORTCAP_TRY(sim_run_.ProgramOn(host, {"bash", "-c", command}));
    options.environment[kRoleVariable] = role;
    return children_.Start(std::move(options));
  }

  bool Ended(pid_t side) const { return children_.StatusOf(side).has_value(); }
  bool Failed(pid_t side) const { return children_.StatusOf(side).value_or(0) != 0; }

  bool AwaitEnd(pid_t side, Duration timeout) {
    return children_.AwaitUntil([&] { return Ended(side); }, timeout);
  }

  void AwaitSettled() {
    children_.AwaitUntil([&] { return Ended(server_) || watch_.HasSettled(getpid()); }, lab::kGrace,
                         kBetweenLooks);
  }

  Ending CutShort() const { return {children_.cut_short().value()}; }

  Ending EndingOf(std::string_view role, pid_t side) const {
    if (!Failed(side)) return {};
    const int status = *children_.StatusOf(side);
    return {status, fmt::format("the {} ended with status {}", role, status)};
  }

  bool AwaitReady() {
    // A server that has ended well may have left a process in the background.
    const auto hopeless = [&] {
      return children_.interrupt() != 0 || Failed(server_) ||
             (Ended(server_) && lab::ProcessTree(getpid()).empty());
    };
    bool ready = false;
    const auto decided = [&] {
      ready = watch_.IsReady(getpid());
      return ready || hopeless();
    };
    if (children_.AwaitUntil(decided, pair_.listen_timeout, kBetweenLooks)) return ready;
    // One that spins while it waits for a TCP connection never looks idle.
    return watch_.listens_on_tcp() && !children_.cut_short();
  }

  Result<Ending> NeverListened() const {
    if (children_.cut_short()) return CutShort();
    if (children_.interrupt() != 0) return Ending{128 + children_.interrupt()};
    if (Failed(server_)) return EndingOf("server", server_);
    const std::string remedy = "run a pair that has no listener from one script, after --";
    if (Ended(server_)) {
      return Error{ErrorCode::kNoListener, "the server ended without listening", remedy};
    }
    return Error{
        ErrorCode::kTimedOut,
        fmt::format("the server did not listen within {}", FormatDuration(pair_.listen_timeout)),
        "raise --timeout; or " + remedy};
  }

  Result<Ending> AfterGoodClient() {
    const Deadline deadline(pair_.server_timeout);
    const auto met = [&] {
      return std::ranges::any_of(sim_run_.hub().Traffic(), &fabric::WireTraffic::between_jobs);
    };
    // The client's last packet may still be on its way.
    if (children_.AwaitUntil([&] { return met() || Failed(server_); }, lab::kGrace,
                             kBetweenLooks)) {
      return pair_.daemon ? StopDaemon() : AwaitServer(deadline);
    }
    if (children_.cut_short()) return CutShort();
    return Error{ErrorCode::kUnavailable,
                 "no RDMA traffic passed between the server and the client",
                 "check that the client did not skip its RDMA work, that it calls the server, and "
                 "that neither is static or setuid"};
  }

  Result<Ending> AwaitServer(const Deadline& deadline) {
    if (AwaitEnd(server_, deadline.Remaining())) return EndingOf("server", server_);
    return StillRuns("its client", "if it serves until it is stopped, add --daemon");
  }

  Result<Ending> StopDaemon() {
    AwaitSettled();
    if (Ended(server_)) return EndingOf("server", server_);
    lab::TerminateDaemon(server_);
    if (!AwaitEnd(server_, pair_.server_timeout)) {
      return StillRuns("SIGTERM", "make it end at that signal");
    }
    const int status = *children_.StatusOf(server_);
    if (lab::StoppedCleanly(status)) return Ending{};
    return Ending{status, fmt::format("the server ended with status {} after SIGTERM", status)};
  }

  Result<Ending> StillRuns(std::string_view after, const std::string& remedy) const {
    if (children_.cut_short()) return CutShort();
    return Error{ErrorCode::kTimedOut,
                 fmt::format("the server did not end within {} of {}",
                             FormatDuration(pair_.server_timeout), after),
                 remedy + "; or raise --server-timeout"};
  }

  const Pair& pair_;
  const SimRun& sim_run_;
  Children& children_;
  lab::ServerWatch watch_;
  pid_t server_ = 0;
};

}  // namespace

Result<Ending> RunPair(const Pair& pair, const SimRun& sim_run, Children& children) {
  return PairRun(pair, sim_run, children).Run();
}

}  // namespace portcap::sim
