#include "portcap/consumer/connect/dialer.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/text.h"
#include "portcap/consumer/connect/candidates.h"
#include "portcap/consumer/connect/explain.h"
#include "portcap/consumer/connect/handshake.h"
#include "portcap/consumer/connect/lookup.h"
#include "portcap/consumer/events/group_state.h"

namespace portcap {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstPause = 50ms;
constexpr Duration kMaxPause = 5s;

// How much a failure says about the peer. An address of the wrong family says nothing.
int Weight(const Error& error) {
  if (error.code == ErrorCode::kRejected) return 3;
  if (error.code == ErrorCode::kNoListener) return 2;
  return error.code == ErrorCode::kInvalidArgument ? 0 : 1;
}

class Race final : public ConnectOperation {
 public:
  Race(std::shared_ptr<const Dial> dial, std::string lost_port, Duration timeout,
       std::optional<HostWatch> watch = {})
      : dial_(std::move(dial)),
        lost_port_(std::move(lost_port)),
        deadline_(timeout, *dial_->environment.clock),
        watch_(std::move(watch)) {}

  Progress Advance() override {
    if (attempts_.empty() && !PORTCAP_TRY(LineUp())) return std::nullopt;
    for (Attempt& attempt : attempts_) {
      if (!attempt.failure && !attempt.handshake && MayStartAnother()) Start(attempt);
      if (!attempt.handshake) continue;
      Progress progress = attempt.handshake->Advance();
      if (progress && *progress) return progress;
      if (progress) continue;
      attempt.failure = progress.error();
      attempt.handshake.reset();
      head_start_.reset();
    }
    if (std::ranges::any_of(attempts_, HasChance)) return std::nullopt;
    return Summary();
  }

  void AddTo(WaitSet& wait_set) const override {
    if (attempts_.empty()) {
      lookup_->AddTo(wait_set);
      wait_set.WakeAt(deadline_);
    }
    for (const Attempt& attempt : attempts_) {
      if (attempt.handshake) {
        attempt.handshake->AddTo(wait_set);
      } else if (!attempt.failure && head_start_) {
        wait_set.WakeAt(*head_start_);
      }
    }
  }

 private:
  struct Attempt {
    Candidate candidate;
    std::unique_ptr<Handshake> handshake;
    std::optional<ConnectError> failure;
  };

  static bool HasChance(const Attempt& attempt) { return !attempt.failure; }
  bool MayStartAnother() const { return !head_start_ || head_start_->Passed(); }

  // False while names are being looked up.
  Result<bool> LineUp() {
    if (!lookup_) {
      PORTCAP_TRY(CheckOptions(dial_->options, dial_->environment));
      if (!watch_) watch_ = PORTCAP_TRY(HostWatch::Start(dial_->environment.host));
      lookup_ = PORTCAP_TRY(Lookup::Start(dial_->names, watch_->host()));
    }
    std::optional<std::vector<Endpoint>> peers = PORTCAP_TRY(lookup_->Poll(deadline_));
    if (!peers) return false;
    lookup_.reset();
    peers->insert(peers->end(), dial_->endpoints.begin(), dial_->endpoints.end());
    const std::shared_ptr<PathCache> paths =
        dial_->environment.resource_cache->PathsOn(watch_->shared_host());
    for (Candidate& candidate : FindCandidates(*paths, *peers, dial_->options, lost_port_)) {
      Attempt& attempt = attempts_.emplace_back(Attempt{std::move(candidate)});
      if (!attempt.candidate.path) attempt.failure = ConnectError{attempt.candidate.path.error()};
    }
    if (!attempts_.empty()) return true;
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "there is no address to connect to",
                 .remedy = "give at least one"};
  }

  void Start(Attempt& attempt) {
    const ConnectionOptions& options = dial_->options;
    const auto left = std::ranges::count_if(attempts_, HasChance);
    // The caller's QP can serve only one attempt at a time. And however many addresses there are,
    // the last gets to start.
    const Duration share = deadline_.Remaining() / left;
    Handshake::Started started =
        StartHandshake(attempt.candidate, options.own_verbs ? share : deadline_.Remaining());
    if (!started) {
      attempt.failure = started.error();
      return;
    }
    attempt.handshake = *std::move(started);
    head_start_.emplace(options.own_verbs ? kForever : std::min(options.stagger, share),
                        *dial_->environment.clock);
  }

  Handshake::Started StartHandshake(const Candidate& candidate, Duration timeout) const {
    const Environment& environment = dial_->environment;
    const SharedPath& path = *candidate.path;
    PORTCAP_TRY(CheckPrivateData(path->port, FamilyOf(path->source), HandshakeMessage::kRequest,
                                 dial_->options.private_data.size()));
    const std::optional<PollGroup>& group = dial_->options.group;
    IdEventQueue cm_events =
        PORTCAP_TRY(group ? IdEventQueue::Create(environment, GroupState::Of(*group)->channel())
                          : IdEventQueue::Create(environment));
    return Handshake::Connect(
        {environment, *watch_, std::move(cm_events), path, candidate.peer, dial_}, candidate.source,
        dial_->options, timeout);
  }

  // Each cause, with the code of the failure that says most.
  ConnectError Summary() const {
    const auto weigh = [](const Attempt& attempt) { return Weight(*attempt.failure); };
    ConnectError summary = *std::ranges::max_element(attempts_, {}, weigh)->failure;
    if (attempts_.size() == 1) return summary;
    std::vector<std::string> causes;
    causes.reserve(attempts_.size());
    for (const Attempt& attempt : attempts_) {
      causes.push_back(attempt.candidate.peer.ToString() + ": " + attempt.failure->cause);
    }
    summary.cause = Join(causes, "; ");
    return summary;
  }

  std::shared_ptr<const Dial> dial_;
  std::string lost_port_;
  Deadline deadline_;
  std::optional<HostWatch> watch_;
  std::optional<Lookup> lookup_;
  std::vector<Attempt> attempts_;
  std::optional<Deadline> head_start_;  // That of the latest to start, until any fails.
};

class Redialer final : public ConnectOperation {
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
      race_.emplace(dial_, lost_port_, std::min(dial_->options.timeout, deadline_.Remaining()));
      ++rounds_;
    }
    Progress progress = race_->Advance();
    if (progress || IsRefusedByProgram(progress.error(), progress.error().event)) return progress;
    race_.reset();
    // A round that the deadline cut short knows less than the one before.
    if (!failure_ || !deadline_.Passed()) failure_ = progress.error();
    pause_ = Deadline(longest_pause_ / 2 + Jitter(longest_pause_ / 2), *dial_->environment.clock);
    longest_pause_ = std::min(2 * longest_pause_, kMaxPause);
    return std::nullopt;
  }

  void AddTo(WaitSet& wait_set) const override {
    if (race_) {
      race_->AddTo(wait_set);
      return;
    }
    wait_set.WakeAt(pause_);
    wait_set.WakeAt(deadline_);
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

std::shared_ptr<const Dial> DialOf(std::string_view peer, const ConnectionOptions& options,
                                   const Environment& environment) {
  Dial dial{.options = options, .environment = environment};
  for (const auto& name : Split(peer, ',')) dial.names.emplace_back(name);
  return std::make_shared<Dial>(std::move(dial));
}

std::unique_ptr<ConnectOperation> DialOnce(std::shared_ptr<const Dial> dial,
                                           std::optional<HostWatch> watch) {
  const Duration timeout = dial->options.timeout;
  return std::make_unique<Race>(std::move(dial), "", timeout, std::move(watch));
}

std::unique_ptr<ConnectOperation> Redial(std::shared_ptr<const Dial> dial, std::string lost_port,
                                         Duration delay, Duration timeout) {
  return std::make_unique<Redialer>(std::move(dial), std::move(lost_port), delay, timeout);
}

}  // namespace portcap
