// What must hold of every call, once nothing more would happen.

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "portcap/base/text.h"
#include "portcap/tests/fabric/soak.h"

namespace portcap::fabric::soak {
namespace {

using enum Act;
using enum CmEventType;
using enum Handshake;
using namespace std::chrono_literals;

// An id's state, as its program knows it.
enum class State {
  kNew,
  kResolving,
  kResolved,
  kRouting,
  kRouted,
  kCalling,
  kAnswered,
  kAsked,
  kAccepted,
  kLive,
  kClosing,
  kClosed,
  kClosedByUs,
  kLingering,
  kOver,
  kGone,
};
using enum State;

struct Transition {
  State from;
  Step on;
  State to;
  std::optional<Handshake> only;
};

// The first row that fits applies. Any id may also lose its device or its program.
constexpr auto kTransitions = std::to_array<Transition>({
    {kNew, kResolve, kResolving},
    {kResolving, kFail, kOver},
    {kResolving, kAddrError, kOver},
    {kResolving, kAddrResolved, kResolved},
    {kResolved, kRoute, kRouting},
    {kRouting, kFail, kOver},
    {kRouting, kRouteError, kOver},
    {kRouting, kRouteResolved, kRouted},
    {kRouted, kConnect, kCalling},
    {kCalling, kFail, kOver, kIwarp},
    {kCalling, kUnreachable, kOver},
    {kCalling, kRejected, kOver, kIb},
    {kCalling, kRejected, kOver, kIwarp},
    {kCalling, kEstablished, kLive, kIwarp},
    {kCalling, kEstablished, kOver, kLookup},
    {kCalling, kConnectResponse, kAnswered, kIb},
    {kAnswered, kAccept, kLive},
    {kAnswered, kReject, kOver},
    {kAnswered, kIgnore, kAnswered},
    {kAnswered, kRejected, kOver},

    // Until it accepts, a callee is not told that its caller has gone, so its answer may fail.
    {kNew, kConnectRequest, kAsked},
    {kAsked, kIgnore, kAsked},
    {kAsked, kReject, kAsked},
    {kAsked, kFail, kOver},
    {kAsked, kAccept, kAsked, kLookup},
    {kAsked, kAccept, kAccepted},
    {kAccepted, kFail, kOver},
    {kAccepted, kRejected, kOver},
    {kAccepted, kUnreachable, kOver},
    {kAccepted, kEstablished, kLive},
    {kAccepted, kDisconnected, kClosed, kIb},  // The DREQ came before any RTU.

    // A callee that leaves before the RTU comes rejects a caller that is already live.
    {kLive, kRejected, kOver, kIb},
    {kLive, kDisconnected, kClosed},
    {kLive, kDisconnect, kClosing},
    {kClosing, kRejected, kOver, kIb},
    {kClosing, kDisconnected, kClosedByUs, kIb},
    {kClosing, kDisconnected, kClosed},
    {kClosedByUs, kTimewaitExit, kOver},
    {kClosedByUs, kLetGo, kLingering},  // If the DREQs crossed, only this sends the DREP.
    {kClosed, kLetGo, kLingering, kIb},
    {kClosed, kLetGo, kOver},
    {kLingering, kTimewaitExit, kOver},
});

// Empty if the steps are in no legal order.
std::optional<State> Follow(Handshake handshake, const Diary& diary) {
  State state = kNew;
  for (const Note& note : diary.notes) {
    const bool leaves = note.step == Step(kDestroy) || note.step == Step(kDie);
    if (leaves || (note.step == Step(kDeviceRemoval) && state != kGone)) {
      state = kGone;
      continue;
    }
    const auto row = std::ranges::find_if(kTransitions, [&](const Transition& t) {
      return t.from == state && t.on == note.step && t.only.value_or(handshake) == handshake;
    });
    if (row == kTransitions.end()) return std::nullopt;
    state = row->to;
  }
  return state;
}

const Note* Find(const Diary& diary, Step step) {
  const auto found = std::ranges::find(diary.notes, step, &Note::step);
  return found == diary.notes.end() ? nullptr : &*found;
}

bool Did(const Diary& diary, Act act) { return Find(diary, act) && !Find(diary, kFail); }

bool TimedOut(const Diary& diary) {
  return std::ranges::count(diary.notes, -ETIMEDOUT, &Note::status) > 0;
}

bool SameText(const CmParameters& a, const CmParameters& b) {
  return TextOf(a.private_data) == TextOf(b.private_data);
}

const Faults& FaultsOf(const Description& fabric, const CallPlan& plan) {
  return std::ranges::find(fabric.wires, plan.way.wire, &Wire::name)->faults;
}

// One call, and what its rules ask about it.
class Case {
 public:
  Case(const CallPlan& plan, const CallRecord& record) : plan_(plan), caller_(record.caller) {
    diaries_.push_back(&caller_);
    for (const Diary& callee : record.callees) diaries_.push_back(&callee);
    answer_ = Find(caller_, plan.handshake == kIb ? kConnectResponse : kEstablished);
    if (answer_ != nullptr) partner_ = Author(*answer_, kAccept);
  }

  bool EventsAreInOrder() const {
    return All([&](const Diary& diary) { return Follow(plan_.handshake, diary).has_value(); });
  }

  bool NobodyStillWaits() const {
    constexpr std::array kWaiting{kResolving, kRouting, kCalling, kAccepted, kClosing, kLingering};
    return All([&](const Diary& diary) { return std::ranges::count(kWaiting, End(diary)) == 0; });
  }

  // MPA and a lookup's request carry no QP number.
  bool RequestsAreTheCallers() const {
    return All([&](const Diary& diary) {
      const Note* request = Find(diary, kConnectRequest);
      return request == nullptr ||
             (SameText(request->heard, caller_.said) &&
              (plan_.handshake != kIb || request->heard.qp_number == caller_.said.qp_number));
    });
  }

  bool TheAnswerIsAnAcceptors() const {
    if (answer_ == nullptr) return true;
    return partner_ != nullptr &&
           (plan_.handshake == kIwarp || answer_->heard.qp_number == partner_->said.qp_number);
  }

  bool ReasonsAreARejectors() const {
    return All([&](const Diary& diary) {
      const Note* refusal = Find(diary, plan_.handshake == kLookup ? kUnreachable : kRejected);
      return refusal == nullptr || TextOf(refusal->heard.private_data).empty() ||
             Author(*refusal, kReject) != nullptr;
    });
  }

  // An iWARP callee need not wait for its caller.
  bool OnlyTheConfirmedAreEstablished() const {
    return plan_.handshake != kIb || All([&](const Diary& diary) {
             return !Find(diary, kEstablished) || (&diary == partner_ && Did(caller_, kAccept));
           });
  }

  bool IwarpQpsAreReadyWhileLive() const {
    return plan_.handshake != kIwarp || All([&](const Diary& diary) {
             return (diary.qp_at_end == QpState::kRts) == (End(diary) == kLive);
           });
  }

  // Both are live or neither is. The InfiniBand CM has two exceptions: the other side was told that
  // it timed out; or it left, and the one message that says so could be lost or come too early.
  bool BothAgree(bool wire_can_lose) const {
    if (!HalfOpen()) return true;
    if (plan_.handshake != kIb || partner_ == nullptr) return false;
    const Diary& other = End(caller_) == kLive ? *partner_ : caller_;
    return TimedOut(other) || (End(other) == kGone && wire_can_lose);
  }

  // For a call that nothing hinders.
  bool WentAsPlanned() const {
    const bool accepted =
        plan_.listener != CallPlan::Listener::kNone && plan_.callee.answer == kAccept;
    if (!accepted) return answer_ == nullptr && Find(caller_, kConnect) && !TimedOut(caller_);
    if (partner_ == nullptr || TimedOut(caller_) || TimedOut(*partner_)) return false;
    if (plan_.handshake == kLookup) return true;
    if (plan_.handshake == kIb && plan_.caller.answer != kAccept) return Find(*partner_, kRejected);
    const bool parted = plan_.caller.disconnects_after || plan_.callee.disconnects_after;
    return End(caller_) == (parted ? kOver : kLive) && End(*partner_) == End(caller_);
  }

  std::string_view Ending() const {
    if (HalfOpen()) return "half open";
    if (End(caller_) == kLive) return "connected";
    if (TimedOut(caller_) && Find(caller_, kConnect)) return "timed out";
    if (Find(caller_, kDisconnected)) return "disconnected";
    if (plan_.handshake == kLookup && answer_ != nullptr) return "looked up";
    if (Find(caller_, kRejected) || Find(caller_, kUnreachable)) return "refused";
    if (Find(caller_, kDeviceRemoval)) return "device removed";
    if (End(caller_) == kGone || answer_ != nullptr) return "abandoned";
    return Find(caller_, kConnect) ? "refused" : "no path";
  }

 private:
  template <typename Rule>
  bool All(Rule rule) const {
    return std::ranges::all_of(diaries_, [&](const Diary* diary) { return rule(*diary); });
  }

  State End(const Diary& diary) const { return Follow(plan_.handshake, diary).value(); }

  bool HalfOpen() const {
    const auto live = [&](const Diary* diary) { return End(*diary) == kLive; };
    return std::ranges::count_if(diaries_, live) == 1;
  }

  // Who sent what this note heard, by that act. Null if nobody did.
  const Diary* Author(const Note& note, Act act) const {
    const auto found = std::ranges::find_if(diaries_, [&](const Diary* diary) {
      return SameText(note.heard, diary->said) && Did(*diary, act);
    });
    return found == diaries_.end() ? nullptr : *found;
  }

  const CallPlan& plan_;
  const Diary& caller_;
  std::vector<const Diary*> diaries_;  // The caller's and the callees'.
  const Note* answer_ = nullptr;       // What told the caller that it was accepted.
  const Diary* partner_ = nullptr;     // The callee that sent it.
};

bool IsPrompt(const Conduct& conduct) {
  return conduct.thinks <= 1s && conduct.answer != kIgnore && !conduct.leaves_after;
}

std::string Describe(const Diary& diary) {
  std::string text =
      fmt::format("  {} QP {}:", TextOf(diary.said.private_data), diary.said.qp_number);
  for (const Note& note : diary.notes) {
    text += fmt::format(
        " {}{} at {};", std::visit([](auto step) { return NameOf(step); }, note.step),
        note.status != 0 ? fmt::format("({})", note.status) : "", FormatDuration(note.at));
  }
  return text + "\n";
}

}  // namespace

std::string_view BrokenRule(const Description& fabric, const CallPlan& plan,
                            const CallRecord& record) {
  const Faults& faults = FaultsOf(fabric, plan);
  const bool loses = faults.drop > 0 || std::ranges::any_of(fabric.changes, [&](const auto& timed) {
                       return plan.way.port == timed.change.target;
                     });
  const bool removal = std::ranges::any_of(fabric.changes, [&](const TimedChange& timed) {
    return plan.way.port.starts_with(timed.change.target + "/");
  });
  const bool unhindered =
      !loses && !removal && faults.delay <= 100ms && IsPrompt(plan.caller) && IsPrompt(plan.callee);

  const Case call(plan, record);
  if (!call.EventsAreInOrder()) return "events come in a legal order";
  if (!call.NobodyStillWaits()) return "every wait ends, if only in a time-out";
  if (!call.RequestsAreTheCallers()) return "a request has its caller's QP and data";
  if (!call.TheAnswerIsAnAcceptors()) return "an answer has the QP and data of one who accepted";
  if (!call.ReasonsAreARejectors()) return "a refusal's data is that of one who rejected";
  if (!call.OnlyTheConfirmedAreEstablished()) return "only a confirmed callee is established";
  if (!call.IwarpQpsAreReadyWhileLive()) return "an iWARP QP is in RTS exactly while it is live";
  if (!call.BothAgree(loses || faults.reorder > 0)) return "both sides are live, or neither is";
  if (unhindered && !call.WentAsPlanned()) return "a call that nothing hinders goes as planned";
  return "";
}

std::string_view EndingOf(const CallPlan& plan, const CallRecord& record) {
  return Case(plan, record).Ending();
}

std::string Describe(const Description& fabric, const CallPlan& plan, const CallRecord& record) {
  const Faults& faults = FaultsOf(fabric, plan);
  std::string text =
      fmt::format("{} over {}, from host {} to {}; drop {}, duplicate {}, reorder {}, delay {}\n",
                  plan.handshake == kLookup ? "a lookup" : "a call", plan.way.name,
                  plan.caller.host, plan.callee.host, faults.drop, faults.duplicate, faults.reorder,
                  FormatDuration(faults.delay));
  for (const auto& [at, change] : fabric.changes) {
    const bool back =
        change.kind == Change::Kind::kPortUp || change.kind == Change::Kind::kRestoreDevice;
    text += fmt::format("  {} of {} {} at {}\n", change.target, change.host,
                        back ? "returns" : "goes", FormatDuration(at));
  }
  text += Describe(record.caller);
  for (const Diary& callee : record.callees) text += Describe(callee);
  return text;
}

}  // namespace portcap::fabric::soak
