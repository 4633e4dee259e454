#include <list>

#include "portcap/consumer/connect.h"
#include "portcap/consumer/connect/dialer.h"

namespace portcap {
namespace {

// Enough to hide the round trips, and well within a listener's backlog and QP1's receive queue.
constexpr std::size_t kMaxAtOnce = 64;

class Batch {
 public:
  Batch(std::span<const std::string> peers, ConnectionOptions options,
        const Environment& environment)
      : peers_(peers),
        options_(std::move(options)),
        environment_(environment),
        results_(peers.size()) {}

  std::vector<Result<Connection, ConnectError>> Run() && {
    const Result<void> ran = Drive();
    std::vector<Result<Connection, ConnectError>> all;
    all.reserve(results_.size());
    for (auto& result : results_) all.push_back(result ? *std::move(result) : ran.error());
    return all;
  }

 private:
  struct Attempt {
    std::size_t index;
    std::unique_ptr<ConnectOperation> task;
  };

  // Fails only if nothing more can be waited for.
  Result<void> Drive() {
    const Wait wait{kForever, options_.stop};
    Waiter waiter(wait);
    HostWatch watch = PORTCAP_TRY(HostWatch::Start(environment_.host));
    WaitSet wait_set;
    for (std::size_t next = 0; next < peers_.size() || !attempts_.empty();) {
      if (watch.needs_refresh()) watch.Refresh();
      // In waves, so that their events come together and are fetched together.
      const bool has_room = attempts_.size() <= kMaxAtOnce / 2;
      for (; has_room && next < peers_.size() && attempts_.size() < kMaxAtOnce; ++next) {
        attempts_.push_back({next, DialOnce(DialOf(peers_[next], options_, environment_), watch)});
        ++options_.group_tag;
      }
      attempts_.remove_if([&](Attempt& each) { return Ends(each); });
      wait_set.Clear();
      for (const Attempt& attempt : attempts_) attempt.task->AddTo(wait_set);
      if (attempts_.empty() || (next < peers_.size() && attempts_.size() <= kMaxAtOnce / 2)) {
        wait_set.WakeAfter(Duration::zero());
      }
      PORTCAP_TRY(wait_set.Sleep(waiter));
      PORTCAP_TRY(IdEventQueue::Fetch(wait_set.event_queues));
    }
    return {};
  }

  bool Ends(Attempt& attempt) {
    ConnectOperation::Progress progress = attempt.task->Advance();
    if (progress && !*progress) return false;
    if (progress) {
      results_[attempt.index].emplace(**std::move(progress));
    } else {
      results_[attempt.index].emplace(progress.error());
    }
    return true;
  }

  const std::span<const std::string> peers_;
  ConnectionOptions options_;
  const Environment& environment_;
  std::vector<std::optional<Result<Connection, ConnectError>>> results_;
  std::list<Attempt> attempts_;
};

}  // namespace

std::vector<Result<Connection, ConnectError>> ConnectEach(std::span<const std::string> peers,
                                                          const ConnectionOptions& options,
                                                          const Environment& environment) {
  return Batch(peers, options, environment).Run();
}

}  // namespace portcap
