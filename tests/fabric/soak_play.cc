#include <fmt/core.h>

#include <functional>
#include <list>
#include <map>

#include "portcap/tests/fabric/program.h"
#include "portcap/tests/fabric/soak.h"

namespace portcap::fabric::soak {
namespace {

constexpr std::uint16_t kFirstPort = 7000;
constexpr int kMaxSteps = 100'000;

// Time limits then reach the connection manager whole, however slowly the test runs.
class StoppedClock final : public Clock {
  TimePoint Now() const override { return {}; }
};

// What all programs of a run share.
struct Stage {
  Fabric fabric;
  std::multimap<Duration, std::function<void()>> agenda;
  int parties = 0;
  StoppedClock clock;

  void After(Duration delay, std::function<void()> act) {
    agenda.emplace(fabric.now() + delay, std::move(act));
  }
};

// One id with its QP, behaving as planned.
class Party {
 public:
  Party(Stage& stage, const CallPlan& call, const Conduct& conduct, std::string_view host, CmId id,
        Diary& diary)
      : stage_(stage), call_(call), conduct_(conduct), id_(std::move(id)), diary_(diary) {
    diary.said.private_data = ToBytes(fmt::format("party {}.", ++stage.parties));
    // Without a device, the call will fail anyway.
    if (auto qp = stage.fabric.CreateQp(host, call.way.port)) qp_ = *std::move(qp);
    diary.said.qp_number = qp_ ? qp_->number() : 0;
  }

  void Dial(const sockaddr_storage& destination) {
    Log(Act::kResolve, id_->ResolveAddress(std::nullopt, destination, Patience()));
  }

  void Hear(const CmEvent& event) {
    diary_.notes.push_back({stage_.fabric.now(), event.type, event.status, event.parameters});
    switch (event.type) {
      case CmEventType::kAddrResolved:
        return Later({}, [this] { Log(Act::kRoute, id_->ResolveRoute(Patience())); });
      case CmEventType::kRouteResolved:
        return Later({}, [this] { Log(Act::kConnect, id_->Connect(diary_.said)); });
      case CmEventType::kConnectRequest:
      case CmEventType::kConnectResponse:
        return Later(conduct_.thinks, [this, type = event.type] { Answer(type); });
      case CmEventType::kEstablished:
        return PlanDisconnect();
      case CmEventType::kDisconnected:
        return Later(conduct_.thinks, [this] { Log(Act::kLetGo, id_->Disconnect()); });
      default:
        return;
    }
  }

  void Leave(Act how) {
    if (!id_) return;
    Log(how, {});
    id_.reset();
    qp_.reset();
  }

  void NoteQp() const {
    if (qp_) diary_.qp_at_end = qp_->state();
  }

 private:
  Deadline Patience() const { return Deadline(std::chrono::seconds(2), stage_.clock); }

  void Log(Act act, const Result<void>& outcome) {
    const Duration now = stage_.fabric.now();
    diary_.notes.push_back({now, act});
    if (!outcome) diary_.notes.push_back({now, Act::kFail, outcome.error().os_error});
  }

  // Unless something else happens to the id first.
  void Later(Duration delay, std::function<void()> act) {
    stage_.After(delay, [this, known = diary_.notes.size(), act = std::move(act)] {
      if (diary_.notes.size() == known) act();
    });
  }

  void Answer(CmEventType asked) {
    const Act answer = conduct_.answer;
    if (answer == Act::kDestroy) return Leave(answer);
    if (answer == Act::kIgnore) return Log(answer, {});
    if (answer == Act::kReject) return Log(answer, id_->Reject(diary_.said.private_data));
    if (asked == CmEventType::kConnectRequest) return Log(answer, id_->Accept(diary_.said));
    Log(answer, id_->Confirm());
    PlanDisconnect();
  }

  void PlanDisconnect() {
    if (!conduct_.disconnects_after || call_.handshake == Handshake::kLookup) return;
    Later(*conduct_.disconnects_after, [this] { Log(Act::kDisconnect, id_->Disconnect()); });
  }

  Stage& stage_;
  const CallPlan& call_;
  const Conduct& conduct_;
  std::unique_ptr<Qp> qp_;
  std::optional<CmId> id_;
  Diary& diary_;
};

// The program at one end of a call.
class Actor {
 public:
  Actor(Stage& stage, const CallPlan& call, const Conduct& conduct, std::string host,
        Program program, CallRecord& record)
      : stage_(stage),
        call_(call),
        conduct_(conduct),
        host_(std::move(host)),
        program_(std::move(program)),
        record_(record) {}

  Result<void> Listen(std::uint16_t port) {
    std::string_view address = call_.way.addresses.at(conduct_.host);
    if (call_.listener == CallPlan::Listener::kOnAll) {
      address = address.find(':') == std::string_view::npos ? "0.0.0.0" : "::";
    }
    if (call_.listener != CallPlan::Listener::kNone) {
      listener_ = PORTCAP_TRY(program_.Listen(At(address, port)));
    }
    PlanLeaving();
    return {};
  }

  Result<void> PlanDial(std::uint16_t port) {
    CmId id = PORTCAP_TRY(program_.CreateId());
    caller_ = &parties_.emplace_back(stage_, call_, conduct_, host_, std::move(id), record_.caller);
    stage_.After(call_.start, [this, port] {
      caller_->Dial(At(call_.way.addresses.at(call_.callee.host), port));
    });
    PlanLeaving();
    return {};
  }

  void HearAll() {
    while (const std::optional<CmEvent> event = program_.NextEvent()) {
      if (event->type == CmEventType::kConnectRequest) {
        callees_[event->id] = &parties_.emplace_back(
            stage_, call_, conduct_, host_, program_.Adopt(*event), record_.callees.emplace_back());
      }
      // An event for no party is the listener's.
      if (Party* party = caller_ != nullptr ? caller_ : callees_[event->id]) party->Hear(*event);
    }
  }

  void NoteQps() const {
    for (const Party& party : parties_) party.NoteQp();
  }

 private:
  void PlanLeaving() {
    if (!conduct_.leaves_after) return;
    stage_.After(call_.start + *conduct_.leaves_after, [this] {
      if (conduct_.leaves_by == Act::kDie) program_.Die();
      listener_.reset();
      for (Party& party : parties_) party.Leave(conduct_.leaves_by);
    });
  }

  Stage& stage_;
  const CallPlan& call_;
  const Conduct& conduct_;
  const std::string host_;
  Program program_;
  CallRecord& record_;
  std::optional<CmId> listener_;
  std::list<Party> parties_;
  Party* caller_ = nullptr;
  std::map<std::uint32_t, Party*> callees_;  // By id.
};

// False once nothing more would happen. Acts of one moment all come before its packets.
bool TakeStep(Stage& stage) {
  if (stage.agenda.empty()) return stage.fabric.Step();
  const Duration wait = stage.agenda.begin()->first - stage.fabric.now();
  if (wait == Duration::zero()) {
    stage.agenda.extract(stage.agenda.begin()).mapped()();
  } else if (!stage.fabric.Step(wait)) {
    stage.fabric.Advance(wait);
  }
  return true;
}

Result<void> PlayOut(Stage& stage, std::list<Actor>& actors) {
  for (int steps = 0; steps < kMaxSteps; ++steps) {
    for (Actor& actor : actors) actor.HearAll();
    if (!TakeStep(stage)) return {};
  }
  return Error{ErrorCode::kTimedOut, "the run does not come to rest",
               "look for a timer that renews"};
}

}  // namespace

Result<Record> Play(const Plan& plan) {
  Stage stage{PORTCAP_TRY(Fabric::Start(plan.fabric, Fabric::Pace::kStepped))};
  Record record;
  std::list<Actor> actors;
  const auto cast = [&](const CallPlan& call, const Conduct& conduct) -> Result<Actor*> {
    const std::string& host = *plan.fabric.hosts[conduct.host].host.name;
    const auto space = call.handshake == Handshake::kLookup ? RDMA_PS_UDP : RDMA_PS_TCP;
    Program program = PORTCAP_TRY(Program::Start(stage.fabric, host, space));
    return &actors.emplace_back(stage, call, conduct, host, std::move(program),
                                record.calls.back());
  };
  for (const CallPlan& call : plan.calls) {
    const auto port = static_cast<std::uint16_t>(kFirstPort + record.calls.size());
    record.calls.emplace_back();
    PORTCAP_TRY(PORTCAP_TRY(cast(call, call.callee))->Listen(port));
    PORTCAP_TRY(PORTCAP_TRY(cast(call, call.caller))->PlanDial(port));
  }
  PORTCAP_TRY(PlayOut(stage, actors));
  for (const Actor& actor : actors) actor.NoteQps();

  actors.clear();
  PORTCAP_TRY(PlayOut(stage, actors));
  record.left = stage.fabric.TakeCensus();
  return record;
}

}  // namespace portcap::fabric::soak
