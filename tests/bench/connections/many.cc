// Many connections at once, against cmtime.

#include <fmt/core.h>
#include <sys/resource.h>

#include <deque>
#include <sstream>

#include "portcap/base/file.h"
#include "portcap/consumer/connect.h"
#include "portcap/consumer/listener.h"
#include "portcap/provider/domain.h"
#include "portcap/tests/bench/connections/rig.h"
#include "portcap/tests/bench/contest.h"

namespace portcap::bench {
namespace {

// Queues as cmtime has them: one entry each way, and all on one CQ.
class OneCq {
 public:
  ConnectionOptions Options() {
    return {.queue_depth = 1,
            .timeout = kTimeout,
            .own_verbs = [this](const Port& port) -> Result<OwnVerbs> {
              if (!domain_)
                domain_ = PORTCAP_TRY(Domain::Open(DefaultEnvironment().provider, port));
              if (!cq_) cq_ = PORTCAP_TRY(domain_->CreateCq(2, nullptr));
              return OwnVerbs{domain_->pd(), cq_.get()};
            }};
  }

 private:
  std::shared_ptr<Domain> domain_;
  Owned<ibv_cq> cq_{nullptr, nullptr};
};

Result<ConnectionOptions> InOneGroup() {
  return ConnectionOptions{
      .queue_depth = 1, .timeout = kTimeout, .group = PORTCAP_TRY(PollGroup::Create())};
}

Result<void> Call(const ConnectionOptions& options) {
  const std::vector<std::string> peers(Count(), Peer());
  for (const auto& result : ConnectEach(peers, {options})) {
    if (!result) return result.error();
  }
  return {};
}

Result<void> Serve(const ConnectionOptions& options) {
  Listener listener = PORTCAP_TRY(Listener::Open(Peer()));
  std::deque<Connection> all;
  while (all.size() < Count()) {
    std::vector<PendingConnection> round;
    std::optional<Request> request = PORTCAP_TRY(listener.AwaitRequest(kTimeout));
    for (; request; request = PORTCAP_TRY(listener.PollRequest())) {
      round.push_back(PORTCAP_TRY(std::move(*request).StartAccept(options)));
    }
    for (PendingConnection& pending : round) all.push_back(PORTCAP_TRY(pending.Await()));
  }
  for (; !all.empty(); all.pop_front()) PORTCAP_TRY(all.front().AwaitDisconnect(kTimeout));
  return {};
}

struct Pair {
  ProcessOptions server;
  ProcessOptions client;
  bool server_ends;
};

Pair Ours(const std::string& kind, int count) {
  return {Role("serve-" + kind, count), Role("call-" + kind, count), true};
}

Pair Cmtime(int count) {
  const std::string number = std::to_string(count);
  return {{{"cmtime", "-b", kAddress, "-p", kPort, "-c", number}},
          {{"cmtime", "-s", kAddress, "-p", kPort, "-c", number, "-t", "20000"}},
          false};
}

// From the client's start to its end. Ours does not wait for its goodbyes to be answered, so its
// time runs on until the server has taken everything down.
Result<double> Milliseconds(const Pair& pair) {
  Process server = PORTCAP_TRY(StartServer(pair.server));
  const Stopwatch watch;
  const std::string output = PORTCAP_TRY(Run(pair.client));
  if (pair.server_ends && server.Wait(Deadline(kTimeout)) != 0) return Wrong(server.output());
  const double taken = watch.Microseconds() / 1000;
  // cmtime exits with 0 all the same.
  if (output.find("fail") != std::string::npos || output.find("error") != std::string::npos) {
    return Wrong(output);
  }
  return taken;
}

// The thread that follows the host works by the clock, so only without it is a count steady.
enum class Threads { kAll, kMain };

// cmtime spins on sched_yield, which is not held against it.
Result<double> SystemCalls(Pair pair, Threads threads) {
  constexpr char kReport[] = "/tmp/calls";
  pair.client.argv.insert(pair.client.argv.begin(),
                          {"strace", threads == Threads::kAll ? "-fc" : "-c", "-U", "calls", "-e",
                           "trace=!sched_yield", "-o", kReport});
  if (threads == Threads::kAll)
    pair.client.argv.insert(pair.client.argv.begin() + 1, "--seccomp-bpf");
  PORTCAP_TRY(Milliseconds(pair));
  const std::string report = PORTCAP_TRY(ReadFile(kReport));
  double total = 0;
  std::istringstream(report.substr(report.rfind('\n', report.size() - 2))) >> total;
  if (total == 0) return Wrong("strace gave no total: " + report);
  return total;
}

// What each connection adds, with start-up left out.
Turn CallsEach(int count, std::function<Pair(int)> pair, Threads threads = Threads::kAll) {
  return [count, threads, pair = std::move(pair)]() -> Result<double> {
    const double start = PORTCAP_TRY(SystemCalls(pair(1), threads));
    return (PORTCAP_TRY(SystemCalls(pair(count + 1), threads)) - start) / count;
  };
}

Result<void> PlayCalls(int count) {
  return Play({.work = fmt::format("{} connections on rxe, on one CQ; the calling thread", count),
               .unit = "system calls each",
               .ours = CallsEach(
                   count, [](int each) { return Ours("shared", each); }, Threads::kMain),
               .target = 18,
               .turns = 1});
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it misses an aggregate's destructor.

Result<void> PlayMany() {
  constexpr int kCount = 1000;
  constexpr rlimit kFiles{4 * rlim_t{kCount}, 4 * rlim_t{kCount}};
  if (setrlimit(RLIMIT_NOFILE, &kFiles) != 0) return SystemError("allow more open files", errno);
  PORTCAP_TRY(UseDevice("rxe"));
  PORTCAP_TRY(Play({.work = "1000 connections on rxe, in a poll group",
                    .unit = kCounted,
                    .ours = [] { return Milliseconds(Ours("grouped", kCount)); },
                    .peer = "`cmtime`",
                    .theirs = [] { return Milliseconds(Cmtime(kCount)); },
                    .target = 1.25,
                    .turns = 3}));
  PORTCAP_TRY(PlayCalls(kCount));
  constexpr int kFewer = 256;  // Under strace, cmtime's spinning takes minutes for more.
  PORTCAP_TRY(Play({.work = "256 connections, on one CQ; all threads",
                    .unit = "system calls each",
                    .ours = CallsEach(kFewer, [](int each) { return Ours("shared", each); }),
                    .peer = "`cmtime`",
                    .theirs = CallsEach(kFewer, Cmtime),
                    .turns = 1}));
  return Play({.work = "The same, with a CQ and a completion channel each",
               .unit = "system calls each",
               .ours = CallsEach(kFewer, [](int each) { return Ours("apart", each); }),
               .turns = 1});
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it misses an aggregate's destructor.

const bool kManyRegistered =
    Register("many", PlayMany) &&
    Register("calls",
             []() -> Result<void> {
               PORTCAP_TRY(UseDevice("rxe"));
               return PlayCalls(128);
             }) &&
    Register("call-shared", [] { return Call(OneCq().Options()); }) &&
    Register("serve-shared", [] { return Serve(OneCq().Options()); }) &&
    Register("call-grouped", []() -> Result<void> { return Call(PORTCAP_TRY(InOneGroup())); }) &&
    Register("serve-grouped", []() -> Result<void> { return Serve(PORTCAP_TRY(InOneGroup())); }) &&
    Register("call-apart", [] { return Call({.queue_depth = 1, .timeout = kTimeout}); }) &&
    Register("serve-apart", [] { return Serve({.queue_depth = 1, .timeout = kTimeout}); });

}  // namespace
}  // namespace portcap::bench
