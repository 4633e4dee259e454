#pragma once

#include <array>
#include <deque>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "portcap/fabric/census.h"
#include "portcap/fabric/description.h"
#include "portcap/fabric/qp_table.h"
#include "portcap/ucma/cm_event.h"

// Seeded runs of several calls at once on the built-in fabric, under faults. A seed gives a plan,
// playing the plan gives a record, and the rules judge the record.
namespace portcap::fabric::soak {

// One of the networks that join hosts a and b.
struct Way {
  std::string_view name;
  std::string_view wire;
  std::string_view port;
  std::array<std::string_view, 2> addresses;  // By host.
};

inline constexpr auto kWays = std::to_array<Way>({
    {"ib", "ib", "mixed0/1", {"192.0.2.1", "192.0.2.2"}},
    {"ib.8001", "ib", "mixed0/1", {"192.0.2.129", "192.0.2.130"}},
    {"roce", "roce", "mixed0/2", {"198.51.100.1", "198.51.100.2"}},
    {"roce6", "roce", "mixed0/2", {"2001:db8::1", "2001:db8::2"}},
    {"iwarp", "iwarp", "iwarp0/1", {"203.0.113.1", "203.0.113.2"}},
});

enum class Handshake { kIb, kLookup, kIwarp };

// What a program does.
enum class Act {
  kResolve,
  kRoute,
  kConnect,
  kAccept,  // A request; or, as the caller, a response.
  kReject,
  kIgnore,
  kDisconnect,
  kLetGo,  // Disconnects in answer to DISCONNECTED.
  kDestroy,
  kDie,
  kFail,  // The act before this one was refused.
};

constexpr auto NamesOf(Act) {
  using enum Act;
  return std::to_array<Named<Act>>({{kResolve, "resolve"},
                                    {kRoute, "route"},
                                    {kConnect, "connect"},
                                    {kAccept, "accept"},
                                    {kReject, "reject"},
                                    {kIgnore, "ignore"},
                                    {kDisconnect, "disconnect"},
                                    {kLetGo, "let_go"},
                                    {kDestroy, "destroy"},
                                    {kDie, "die"},
                                    {kFail, "failed"}});
}

struct Conduct {
  std::size_t host = 0;
  Act answer = Act::kAccept;  // Or kReject, kIgnore or kDestroy.
  Duration thinks{};          // Before each answer.
  std::optional<Duration> disconnects_after;
  std::optional<Duration> leaves_after;  // From the call's start.
  Act leaves_by = Act::kDestroy;         // Or kDie.
};

struct CallPlan {
  enum class Listener { kNone, kOnItsAddress, kOnAll };

  Way way;
  Handshake handshake = Handshake::kIb;
  Listener listener = Listener::kOnAll;
  Duration start{};
  Conduct caller;
  Conduct callee;
};

struct Plan {
  Description fabric;
  std::vector<CallPlan> calls;
};

Plan DrawPlan(const Description& builtin, std::uint64_t seed);

using Step = std::variant<CmEventType, Act>;

struct Note {
  Duration at{};
  Step step;
  int status = 0;
  CmParameters heard;
};

// All that one id did and was told.
struct Diary {
  CmParameters said;  // Unique in the run.
  std::vector<Note> notes;
  std::optional<QpState> qp_at_end;
};

struct CallRecord {
  Diary caller;
  std::deque<Diary> callees;  // A late copy of a request is heard as a new one.
};

struct Record {
  std::deque<CallRecord> calls;  // Once nothing more would happen.
  Census left;                   // After everything was then closed.
};

Result<Record> Play(const Plan& plan);

// The first rule that the call breaks. Empty if it keeps them all.
std::string_view BrokenRule(const Description& fabric, const CallPlan& plan,
                            const CallRecord& record);

// How it ended, for counting.
std::string_view EndingOf(const CallPlan& plan, const CallRecord& record);

std::string Describe(const Description& fabric, const CallPlan& plan, const CallRecord& record);

}  // namespace portcap::fabric::soak
