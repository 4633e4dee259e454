#include "portcap/consumer/dialer.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/text.h"
#include "portcap/consumer/candidates.h"
#include "portcap/consumer/explain.h"
#include "portcap/consumer/handshake.h"
#include "portcap/consumer/lookup.h"

namespace portcap {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstPause = 50ms;
constexpr Duration kLongestPause = 5s;

// How much a failure says about the peer. An address of the wrong family says nothing.
int Weight(const Error& error) {
  if (error.code == ErrorCode::kRejected) return 3;
  if (error.code == ErrorCode::kNoListener) return 2;
  return error.code == ErrorCode::kInvalidArgument ? 0 : 1;
}

class Race final : public Task {
 public:
  Race(std::shared_ptr<const Dial> dial, std::string lost_port, Duration timeout,
       std::optional<HostWatch> watch = {})
      : dial_(std::move(dial)),
        lost_port_(std::move(lost_port)),
        deadline_(timeout, *dial_->environment.clock),
        watch_(std::move(watch)) {}

  Progress Advance() override {
    if (runners_.empty() && !PORTCAP_TRY(LineUp())) return std::nullopt;
    for (Runner& runner : runners_) {
      if (!runner.failure && !runner.handshake && MayStartAnother()) Start(runner);
      if (!runner.handshake) continue;
      Progress progress = runner.handshake->Advance();
      if (progress && *progress) return progress;
      if (progress) continue;
      runner.failure = progress.error();
      runner.handshake.reset();
      head_start_.reset();
    }
    if (std::ranges::any_of(runners_, HasChance)) return std::nullopt;
    return Summary();
  }

  void AddTo(Interest& interest) const override {
    if (runners_.empty()) {
      lookup_->AddTo(interest);
      interest.WakeAt(deadline_);
    }
    for (const Runner& runner : runners_) {
      if (runner.handshake) {
        runner.handshake->AddTo(interest);
      } else if (!runner.failure && head_start_) {
        interest.WakeAt(*head_start_);
      }
    }
  }

 private:
  struct Runner {
    Candidate candidate;
    std::unique_ptr<Handshake> handshake;
    std::optional<ConnectError> failure;
  };

  static bool HasChance(const Runner& runner) { return !runner.failure; }
  bool MayStartAnother() const { return !head_start_ || head_start_->Passed(); }

  // False while names are being looked up.
  Result<bool> LineUp() {
    if (!lookup_) {
      PORTCAP_TRY(CheckOptions(dial_->options));
      if (!watch_) watch_ = PORTCAP_TRY(HostWatch::Start(dial_->environment.host));
      lookup_ = PORTCAP_TRY(Lookup::Start(dial_->names, watch_->host()));
    }
    std::optional<std::vector<Endpoint>> peers = PORTCAP_TRY(lookup_->Poll(deadline_));
    if (!peers) return false;
    lookup_.reset();
    peers->insert(peers->end(), dial_->endpoints.begin(), dial_->endpoints.end());
    const std::shared_ptr<Paths> paths = dial_->environment.commons->PathsOn(watch_->shared_host());
    for (Candidate& candidate : FindCandidates(*paths, *peers, dial_->options, lost_port_)) {
      Runner& runner = runners_.emplace_back(Runner{std::move(candidate)});
      if (!runner.candidate.path) runner.failure = ConnectError{runner.candidate.path.error()};
    }
    if (!runners_.empty()) return true;
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "there is no address to connect to",
                 .remedy = "give at least one"};
  }

  void Start(Runner& runner) {
    const ConnectionOptions& options = dial_->options;
    const auto left = std::ranges::count_if(runners_, HasChance);
    // The caller's QP can serve only one attempt at a time. And however many addresses there are,
    // the last gets to start.
    const Duration share = TimeLeft(deadline_) / left;
    Handshake::Started started =
        StartHandshake(runner.candidate, options.own_verbs ? share : TimeLeft(deadline_));
    if (!started) {
      runner.failure = started.error();
      return;
    }
    runner.handshake = *std::move(started);
    head_start_.emplace(options.own_verbs ? kForever : std::min(options.stagger, share),
                        *dial_->environment.clock);
  }

  Handshake::Started StartHandshake(const Candidate& candidate, Duration timeout) const {
    const Environment& environment = dial_->environment;
    const SharedPath& path = *candidate.path;
    PORTCAP_TRY(CheckPrivateData(path->port, FamilyOf(path->source), HandshakeMessage::kRequest,
                                 dial_->options.private_data.size()));
    Mailbox mailbox = PORTCAP_TRY(Mailbox::Create(environment));
    return Handshake::Connect(
        {environment, *watch_, std::move(mailbox), path, candidate.peer, dial_}, candidate.source,
        dial_->options, timeout);
  }

  // Each cause, with the code of the failure that says most.
  ConnectError Summary() const {
    const auto weigh = [](const Runner& runner) { return Weight(*runner.failure); };
    ConnectError summary = *std::ranges::max_element(runners_, {}, weigh)->failure;
    if (runners_.size() == 1) return summary;
    std::vector<std::string> causes;
    causes.reserve(runners_.size());
    for (const Runner& runner : runners_) {
      causes.push_back(runner.candidate.peer.ToString() + ": " + runner.failure->cause);
    }
    summary.cause = Join(causes, "; ");
    return summary;
  }

  std::shared_ptr<const Dial> dial_;
  std::string lost_port_;
  Deadline deadline_;
  std::optional<HostWatch> watch_;
  std::optional<Lookup> lookup_;
  std::vector<Runner> runners_;
  std::optional<Deadline> head_start_;  // That of the latest to start, until any fails.
};

class Redialer final : public Task {
 public:
  Redialer(std::shared_ptr<const Dial> dial, std::string lost_port, Duration delay,
           Duration timeout)
      : dial_(std::move(dial)),
        lost_port_(std::move(lost_port)),
        deadline_(timeout, *dial_->environment.clock),
        pause_(delay, *dial_->environment.clock) {}

  Progress Advance() override {
    if (!race_) {
      if (deadline_.Passed() && (failure_ || !pause_.Passed())) return GiveUp();
      if (!pause_.Passed()) return std::nullopt;
      race_.emplace(dial_, lost_port_, std::min(dial_->options.timeout, TimeLeft(deadline_)));
      ++rounds_;
    }
    Progress progress = race_->Advance();
    if (progress || IsRefusedByProgram(progress.error(), progress.error().event)) return progress;
    race_.reset();
    // A round that the deadline cut short knows less than the one before.
    if (!failure_ || !deadline_.Passed()) failure_ = progress.error();
    pause_ = Deadline(longest_pause_ / 2 + Jitter(longest_pause_ / 2), *dial_->environment.clock);
    longest_pause_ = std::min(2 * longest_pause_, kLongestPause);
    return std::nullopt;
  }

  void AddTo(Interest& interest) const override {
    if (race_) {
      race_->AddTo(interest);
      return;
    }
    interest.WakeAt(pause_);
    interest.WakeAt(deadline_);
  }

 private:
  ConnectError GiveUp() const {
    ConnectError error = failure_.value_or(
        ConnectError{{.code = ErrorCode::kTimedOut,
                      .cause = "packets of the old connection may still be on their way",
                      .remedy = "allow more time, or pass LateRequests::kAccept"}});
    error.cause = fmt::format("could not reconnect within {} (attempts: {}): {}",
                              FormatDuration(deadline_.timeout()), rounds_, error.cause);
    return error;
  }

  std::shared_ptr<const Dial> dial_;
  std::string lost_port_;
  Deadline deadline_;
  Deadline pause_;
  Duration longest_pause_ = kFirstPause;
  std::optional<Race> race_;
  std::optional<ConnectError> failure_;
  int rounds_ = 0;
};

}  // namespace

Duration TimeLeft(const Deadline& deadline) {
  if (deadline.timeout() == kForever) return kForever;
  return std::max(deadline.timeout() - deadline.Elapsed(), Duration::zero());
}

std::shared_ptr<const Dial> DialOf(std::string_view peer, const ConnectionOptions& options,
                                   const Environment& environment) {
  Dial dial{.options = options, .environment = environment};
  for (const auto& name : Split(peer, ',')) dial.names.emplace_back(name);
  return std::make_shared<Dial>(std::move(dial));
}

std::unique_ptr<Task> DialOnce(std::shared_ptr<const Dial> dial, std::optional<HostWatch> watch) {
  const Duration timeout = dial->options.timeout;
  return std::make_unique<Race>(std::move(dial), "", timeout, std::move(watch));
}

std::unique_ptr<Task> Redial(std::shared_ptr<const Dial> dial, std::string lost_port,
                             Duration delay, Duration timeout) {
  return std::make_unique<Redialer>(std::move(dial), std::move(lost_port), delay, timeout);
}

}  // namespace portcap
