// Requests through the library, against the same loop in raw verbs on the same QPs.

#include <sched.h>

#include <array>
#include <cstdlib>
#include <future>

#include "portcap/consumer/connect.h"
#include "portcap/consumer/listener.h"
#include "portcap/fabric/file/file.h"
#include "portcap/fabric/simulation/simulation.h"
#include "portcap/provider/domain.h"
#include "portcap/tests/bench/connections/rig.h"
#include "portcap/tests/bench/contest.h"

namespace {
thread_local std::size_t allocations = 0;
}  // namespace

// NOLINTNEXTLINE(misc-new-delete-overloads): the usual operator delete frees it.
void* operator new(std::size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}

namespace portcap::bench {
namespace {

constexpr std::uint32_t kSmall = 64;
constexpr std::uint32_t kLarge = 64 * 1024;
constexpr int kInFlight = 16;

// One end of a connection, driven through the library.
class Library {
 public:
  explicit Library(Connection& connection) : connection_(connection) {}

  bool Receive() { return static_cast<bool>(connection_.PostReceive(memory_.first(kSmall))); }
  bool Send() { return static_cast<bool>(connection_.PostSend(memory_.first(kSmall))); }
  bool Write(RemoteAddress to) { return static_cast<bool>(connection_.PostWrite(memory_, to)); }

  // 1 for a completion, 0 for none, and less for a failure.
  int Poll() {
    const auto polled = connection_.PollCompletion();
    return polled ? static_cast<int>(polled->has_value()) : -1;
  }

 private:
  Connection& connection_;
  const Buffer memory_{kLarge};
};

// The same without it.
class Raw {
 public:
  Raw(ibv_qp* qp, const BaseVerbs& verbs)
      : qp_(qp),
        region_(verbs.reg_mr(qp->pd, memory_.data(), kLarge, IBV_ACCESS_LOCAL_WRITE),
                verbs.dereg_mr) {}

  bool Receive() {
    ibv_sge into = First(kSmall);
    ibv_recv_wr request{.sg_list = &into, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    return ibv_post_recv(qp_, &request, &refused) == 0;
  }
  bool Send() { return Post(IBV_WR_SEND, First(kSmall), {}); }
  bool Write(RemoteAddress to) { return Post(IBV_WR_RDMA_WRITE, First(kLarge), to); }

  int Poll() {
    ibv_wc completion;
    const int count = ibv_poll_cq(qp_->send_cq, 1, &completion);
    return count == 1 && completion.status != IBV_WC_SUCCESS ? -1 : count;
  }

 private:
  ibv_sge First(std::uint32_t length) const {
    return {reinterpret_cast<std::uintptr_t>(memory_.data()), length, region_ ? region_->lkey : 0};
  }

  bool Post(ibv_wr_opcode opcode, ibv_sge from, RemoteAddress to) {
    ibv_send_wr request{.sg_list = &from,
                        .num_sge = 1,
                        .opcode = opcode,
                        .send_flags = IBV_SEND_SIGNALED,
                        .wr = {.rdma = {to.address, to.key}}};
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(qp_, &request, &refused) == 0;
  }

  ibv_qp* qp_;
  Bytes memory_ = Bytes(kLarge);
  Owned<ibv_mr> region_;
};

// A guest has one CPU, and a software device needs it.
template <typename End>
bool Complete(End& end) {
  int count = 0;
  while ((count = end.Poll()) == 0) sched_yield();
  return count > 0;
}

template <typename End>
Result<double> MicrosecondsOneWay(End& a, End& b, int count) {
  const Stopwatch watch;
  for (int i = 0; i < count; ++i) {
    End& from = i % 2 == 0 ? a : b;
    End& to = i % 2 == 0 ? b : a;
    if (!(to.Receive() && from.Send() && Complete(to) && Complete(from)))
      return Wrong("a send failed");
  }
  return watch.Microseconds() / count;
}

template <typename End>
Result<double> MicrosecondsAWrite(End& end, RemoteAddress to, int count) {
  const Stopwatch watch;
  for (int i = 0; i < count + kInFlight; ++i) {
    if ((i >= kInFlight && !Complete(end)) || (i < count && !end.Write(to)))
      return Wrong("a write failed");
  }
  return watch.Microseconds() / count;
}

Result<std::pair<Connection, Connection>> Meet(const Environment& environment,
                                               const ConnectionOptions& options = {}) {
  Listener listener = PORTCAP_TRY(Listener::Open(Peer(), environment));
  auto accepted = std::async([&]() -> Result<Connection> {
    return PORTCAP_TRY(PORTCAP_TRY(listener.AwaitRequest(kDefaultTimeout)).Accept(options));
  });
  Connection client = PORTCAP_TRY(Connect(Peer(), options, environment));
  return std::pair(std::move(client), PORTCAP_TRY(accepted.get()));
}

BaseVerbs VerbsOf(const Environment& environment, const Port& port) {
  return environment.provider.Query<BaseVerbs>({port.device.name.c_str(), port.number})
      .value_or(BaseVerbs{});
}

Result<void> MoveDataOn(const std::string& driver, bool confirm_each_request = true) {
  PORTCAP_TRY(UseDevice(driver));
  auto ends =
      PORTCAP_TRY(Meet(DefaultEnvironment(), {.confirm_each_request = confirm_each_request}));
  const std::string where = driver + (confirm_each_request ? "" : ", unconfirmed");
  const Buffer target(kLarge, Access::kWrite);
  const RemoteAddress to = PORTCAP_TRY(ends.second.Expose(target));
  const BaseVerbs verbs = VerbsOf(DefaultEnvironment(), ends.first.path().port);
  Library a(ends.first);
  Library b(ends.second);
  Raw raw_a(ends.first.qp(), verbs);
  Raw raw_b(ends.second.qp(), verbs);
  PORTCAP_TRY(MicrosecondsOneWay(a, b, 2));  // On iWARP, the client has to speak first.

  // The raw loop must not meet the completions of the library's own probes.
  const auto flushed = [&](Result<double> time) -> Result<double> {
    PORTCAP_TRY(ends.first.Flush());
    PORTCAP_TRY(ends.second.Flush());
    return time;
  };

  // Short turns, so that both meet the same moods of the emulator.
  PORTCAP_TRY(Play({.work = "64-byte SEND on " + where,
                    .unit = "µs one way",
                    .ours = [&] { return flushed(MicrosecondsOneWay(a, b, 100)); },
                    .peer = "raw verbs",
                    .theirs = [&] { return MicrosecondsOneWay(raw_a, raw_b, 100); },
                    .target = 0.97,
                    .turns = 201}));
  return Play({.work = "64 KiB RDMA WRITE on " + where,
               .unit = "µs each",
               .ours = [&] { return flushed(MicrosecondsAWrite(a, to, 2 * kInFlight)); },
               .peer = "raw verbs",
               .theirs = [&] { return MicrosecondsAWrite(raw_a, to, 2 * kInFlight); },
               .target = 0.97,
               .turns = 51});
}

Result<void> PlayAllocations() {
  static constexpr int kCount = 200;
  PORTCAP_TRY(UseDevice("rxe"));
  auto ends = PORTCAP_TRY(Meet(DefaultEnvironment()));
  const Buffer buffer(kSmall, Access::kReadWrite);
  const RemoteAddress remote = PORTCAP_TRY(ends.second.Expose(buffer));
  Library a(ends.first);
  Library b(ends.second);
  const auto count = [&]() -> Result<double> {
    const std::size_t before = allocations;
    PORTCAP_TRY(MicrosecondsOneWay(a, b, kCount));
    for (int i = 0; i < kCount; ++i) {
      PORTCAP_TRY(i % 2 == 0 ? ends.first.PostWrite(buffer, remote)
                             : ends.first.PostRead(buffer, remote));
      PORTCAP_TRY(ends.first.AwaitCompletion());
    }
    return static_cast<double>(allocations - before);
  };
  if (PORTCAP_TRY(count()) == 0) return Wrong("the first use allocates, but that was not counted");
  return Play({.work = "600 requests on rxe, polled or awaited",
               .unit = "allocations",
               .ours = count,
               .target = 0,
               .turns = 3});
}

// Makes a device complete each request at once and do nothing, which leaves only the caller's cost.
void MakeInstant(ibv_context& context) {
  static std::array<std::uint64_t, 256> ids;
  static std::uint8_t posted = 0;
  static std::uint8_t polled = 0;
  context.ops.post_send = [](ibv_qp*, ibv_send_wr* request, ibv_send_wr**) {
    ids[posted++] = request->wr_id;
    return 0;
  };
  context.ops.poll_cq = [](ibv_cq*, int, ibv_wc* completion) {
    if (polled == posted) return 0;
    *completion = {.wr_id = ids[polled++], .opcode = IBV_WC_RDMA_WRITE};
    return 1;
  };
}

// A software device is so slow that it would hide much.
Result<void> PlayOverhead() {
  auto simulation = PORTCAP_TRY(fabric::Simulation::Start(fabric::BuiltinFabric()));
  const Environment environment = PORTCAP_TRY(simulation.EnvironmentOn("a"));
  auto ends = PORTCAP_TRY(Meet(environment));
  Library library(ends.first);
  Raw raw(ends.first.qp(), VerbsOf(environment, ends.first.path().port));
  MakeInstant(*ends.first.qp()->context);
  const auto nanoseconds = [](auto& end) -> Result<double> {
    return 1000 * PORTCAP_TRY(MicrosecondsAWrite(end, {}, 1'000'000));
  };
  return Play({.work = "A request and its completion, on a device that takes no time",
               .unit = "ns",
               .ours = [&] { return nanoseconds(library); },
               .peer = "raw verbs",
               .theirs = [&] { return nanoseconds(raw); },
               .turns = 21});
}

const bool kDataPathRegistered =
    Register("data-rxe", [] { return MoveDataOn("rxe"); }) &&
    Register("data-siw", [] { return MoveDataOn("siw"); }) &&
    Register("data-siw-unconfirmed", [] { return MoveDataOn("siw", false); }) &&
    Register("allocations", PlayAllocations) && Register("overhead", PlayOverhead);

}  // namespace
}  // namespace portcap::bench
