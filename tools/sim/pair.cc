#include "portcap/tools/sim/pair.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>
#include <thread>

#include "portcap/base/io.h"
#include "portcap/base/text.h"
#include "portcap/fabric/preload/directory.h"

namespace portcap::sim {
namespace {

// How long one side may outlast the other.
constexpr Duration kGrace = std::chrono::seconds(3);

// Becomes readable when the server listens. The preloaded library writes to it for an ordinary
// socket, and a thread of ours for rdma_cm.
Result<Fd> MakeFifo(const std::filesystem::path& path) {
  if (mkfifo(path.c_str(), S_IRUSR | S_IWUSR) == 0) {
    if (Fd fifo(open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC)); fifo) return fifo;
  }
  return SystemError("make " + path.native(), errno);
}

class PairRun {
 public:
  PairRun(const Pair& pair, const Stage& stage, Children& children)
      : pair_(pair), stage_(stage), children_(children) {}

  Result<int> Run() {
    const std::filesystem::path path = stage_.directory() / "listening";
    const Fd listening = PORTCAP_TRY(MakeFifo(path));
    const pid_t server = PORTCAP_TRY(Start(
        pair_.server, {{"PORTCAP_ROLE", "server"}, {fabric::preload::kListeningVariable, path}}));
    if (!AwaitListener(server, listening.get())) return NeverListened(server);
    const pid_t client = PORTCAP_TRY(Start(pair_.client, {{"PORTCAP_ROLE", "client"}}));
    return AwaitBoth(server, client);
  }

 private:
  Result<pid_t> Start(const Pair::Side& side, Variables variables) {
    variables.merge(stage_.EnvironmentOn(side.host));
    return children_.Start({"bash", "-c", side.command}, variables);
  }

  bool AwaitListener(pid_t server, int fifo) {
    const std::jthread watcher([&](const std::stop_token& stop) {
      constexpr Duration kBetweenLooksAtStop = std::chrono::milliseconds(20);
      while (!stage_.hub().AwaitListener(pair_.server.host, Deadline(kBetweenLooksAtStop))) {
        if (stop.stop_requested()) return;
      }
      (void)WriteAll(fifo, "!", "a FIFO");
    });
    const Deadline deadline(pair_.listen_timeout);
    while (!children_.StatusOf(server) && !deadline.Passed() && children_.interrupt() == 0) {
      if (children_.Await(deadline, fifo)) return true;
    }
    // One that has ended well may have left a daemon behind.
    return children_.interrupt() == 0 && children_.StatusOf(server) == 0 &&
           stage_.hub().AwaitListener(pair_.server.host, Deadline(Duration::zero()));
  }

  Result<int> NeverListened(pid_t server) const {
    if (children_.interrupt() != 0) return 128 + children_.interrupt();
    const std::optional<int> status = children_.StatusOf(server);
    if (status.value_or(0) != 0) return *status;
    const std::string remedy = "run a pair that has no listener from one script, after --";
    if (status) return Error{ErrorCode::kNoListener, "the server ended without listening", remedy};
    return Error{
        ErrorCode::kTimedOut,
        fmt::format("the server did not listen within {}", FormatDuration(pair_.listen_timeout)),
        "raise --timeout; or " + remedy};
  }

  int AwaitBoth(pid_t server, pid_t client) {
    const auto failed = [&](pid_t side) { return children_.StatusOf(side).value_or(0) != 0; };
    while (!children_.StatusOf(client) && !failed(server)) children_.Await(Deadline(kForever));
    const pid_t first = failed(server) ? server : client;
    const pid_t second = first == server ? client : server;
    const Deadline grace(kGrace);
    while (!children_.StatusOf(second) && !grace.Passed()) children_.Await(grace);
    return children_.StatusOf(failed(first) ? first : second).value_or(0);
  }

  const Pair& pair_;
  const Stage& stage_;
  Children& children_;
};

}  // namespace

Result<int> RunPair(const Pair& pair, const Stage& stage, Children& children) {
  return PairRun(pair, stage, children).Run();
}

}  // namespace portcap::sim
