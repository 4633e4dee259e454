#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <deque>
#include <string>
#include <vector>

#include "portcap/base/testing.h"
#include "portcap/cma/ib/agent.h"

// For tests: two agents, on a wire that moves only when told to.
namespace portcap::ib {

inline void PrintTo(State state, std::ostream* out) { *out << NameOf(state); }
inline void PrintTo(LapState state, std::ostream* out) { *out << NameOf(state); }

inline constexpr std::uint64_t kService = 0x0106'1234;
inline constexpr std::uint32_t kQpOfA = 0x11;
inline constexpr std::uint32_t kQpOfB = 0x22;

inline Gid GidOf(int host, int index = 0) {
  return *Gid::Parse(fmt::format("2001:db8::{}:{}", index, host));
}

inline Port InfiniBandPort(int host) {
  return {.device = {.name = "card", .node_guid = Guid{0xca00U + static_cast<unsigned>(host)}},
          .number = 1,
          .lid = host,
          .sm_lid = 1,
          .gids = {{0, GidOf(host), GidType::kIb}, {3, GidOf(host, 3), GidType::kIb}},
          .pkeys = {{0, kDefaultPkey}, {2, Pkey{0x0001}}}};
}

// From a to b.
inline PathRecord PathOver(int gid_index = 0) {
  return {.local_gid = GidOf(1, gid_index),
          .remote_gid = GidOf(2, gid_index),
          .local_lid = 1,
          .remote_lid = 2,
          .mtu = 3,
          .rate = 7,
          .packet_lifetime = 16};
}

// With the times of Linux's CMA.
inline Req UsualReq() {
  return {.service_id = kService,
          .qp_number = kQpOfA,
          .starting_psn = 0xaaa,
          .responder_resources = 1,
          .initiator_depth = 2,
          .remote_response_timeout = 20,
          .local_response_timeout = 20,
          .max_cm_retries = 15,
          .retry_count = 5,
          .rnr_retry_count = 6};
}

inline Rep UsualRep() {
  return {.qp_number = kQpOfB,
          .starting_psn = 0xbbb,
          .responder_resources = 3,
          .initiator_depth = 4,
          .rnr_retry_count = 7};
}

template <typename T>
int ErrnoOf(const Result<T>& result) {
  return result ? 0 : result.error().os_error;
}

struct Side {
  Side(TimerQueue& timer_queue, Port port, Agent::Options options)
      : agent(
            timer_queue, std::move(port), [this](const Datagram& d) { sent.push_back(d); },
            options) {}

  Handler Recorder() {
    return [this](const Event& event) { events.push_back(event); };
  }

  // The events since the last call.
  std::string Heard() {
    constexpr std::array kNames = {"MRA", "REJ", "REP",      "RTU",     "DREQ",        "DREP",
                                   "LAP", "APR", "SIDR_REP", "timeout", "established", "exit"};
    std::vector<std::string> names;
    for (const Event& event : std::exchange(events, {})) names.emplace_back(kNames[event.index()]);
    return fmt::format("{}", fmt::join(names, " "));
  }

  // What waits on the wire, with the reason of a REJ and the status of a SIDR_REP.
  std::string Said() const {
    constexpr std::array kNames = {"REQ",  "MRA", "REJ", "REP",      "RTU",     "DREQ",
                                   "DREP", "LAP", "APR", "SIDR_REQ", "SIDR_REP"};
    std::vector<std::string> names;
    for (const Datagram& datagram : sent) {
      const Body body = Must(Decode(datagram.mad)).body;
      std::string& name = names.emplace_back(kNames[body.index()]);
      if (const auto* rej = std::get_if<Rej>(&body)) name += std::to_string(Number(rej->reason));
      if (const auto* rep = std::get_if<SidrRep>(&body))
        name += std::to_string(Number(rep->status));
    }
    return fmt::format("{}", fmt::join(names, " "));
  }

  template <typename Enum>
  static int Number(Enum value) {
    return static_cast<int>(value);
  }

  Message Last() const { return Must(Decode(sent.back().mad)); }

  template <typename T>
  T Last() const {
    return std::get<T>(Last().body);
  }

  std::deque<Datagram> sent;
  std::vector<Event> events;
  Agent agent;
  std::unique_ptr<Id> id;
};

// Side a connects. Side b listens on kService, and keeps the last request's id.
struct TwoAgents {
  explicit TwoAgents(Port (*port_of)(int) = InfiniBandPort, Agent::Options options = {})
      : a(timer_queue, port_of(1), options), b(timer_queue, port_of(2), options) {
    a.id = a.agent.CreateId(a.Recorder());
    Must(listener->Listen(kService, Id::kFullMask, [this](Request heard) {
      b.id = std::move(heard.id);
      b.id->SetHandler(b.Recorder());
      requests.push_back(std::move(heard));
    }));
  }

  void Deliver(const Side& from, const Datagram& datagram) {
    PathRecord path = datagram.path.Reversed();
    path.netdev = netdev;
    (&from == &a ? b : a).agent.Receive({path, datagram.mad});
  }

  // Delivers all that this side has sent.
  void Pass(Side& from) {
    for (const Datagram& datagram : std::exchange(from.sent, {})) Deliver(from, datagram);
  }

  void PassTwice(Side& from) {
    from.sent.push_back(from.sent.back());
    Pass(from);
  }

  void SendRequest(const Req& req = UsualReq(), const PathRecord& path = PathOver(),
                   const std::optional<PathRecord>& alternate = std::nullopt) {
    Must(a.id->SendReq(req, path, alternate));
    Pass(a);
  }

  void Accept() {
    Must(b.id->SendRep(UsualRep()));
    Pass(b);
  }

  void Finish() {
    Accept();
    Must(a.id->SendRtu());
    Pass(a);
    a.events.clear();
    b.events.clear();
  }

  void Connect() {
    SendRequest();
    Finish();
  }

  void Wait(int milliseconds) { timer_queue.Advance(std::chrono::milliseconds(milliseconds)); }

  TimerQueue timer_queue;
  Side a;
  Side b;
  std::unique_ptr<Id> listener = b.agent.CreateId();
  std::vector<Request> requests;
  std::optional<std::string> netdev;  // That datagrams arrive on.
};

}  // namespace portcap::ib
