#include "portcap/tools/commands/ping/pair_test_run.h"

#include <fmt/core.h>

#include "portcap/tools/commands/ping/diagnose.h"
#include "portcap/tools/commands/ping/ping.h"
#include "portcap/tools/commands/ping/protocol.h"
#include "portcap/tools/common/words.h"

namespace portcap::ping {
namespace {

std::string_view TitleOf(Step step) {
  if (step == Step::kSend) return "SEND";
  return step == Step::kWrite ? "RDMA WRITE" : "RDMA READ";
}

}  // namespace

Failure Corrupt(Step step, std::uint32_t round) { return {Corrupt(TitleOf(step), round), step}; }

Result<void> PairTestRun::Run(PortPair ports, PairReport& report) && {
  if (report.plan) {
    Plan& plan = *report.plan;
    Result<Timings, Failure> timings =
        plan.addressing == Addressing::kRdmaCm ? ThroughRdmaCm(plan) : ByHand(*ports.client, plan);
    if (timings) {
      report.timings = *std::move(timings);
    } else if (timings.error().step == Step::kExchange) {
      return timings.error();
    } else {
      report.failure = Diagnose(timings.error(), plan, sides_, ports, server_doubt_);
    }
  }
  // A server that has died looks like a dead path, until it fails to answer this.
  PORTCAP_TRY(Ask({.outcome = Outcome{report.client_port, report.server_port, report.failure}}));
  return {};
}

Result<Answer, Failure> PairTestRun::Ask(const TestRequest& test_request) {
  PORTCAP_TRY(channel_.Send(test_request));
  Answer answer = PORTCAP_TRY(channel_.Receive<Answer>());
  if (answer.wired) server_doubt_ = answer.wired->route_doubt;
  if (!answer.failure) return answer;
  answer.failure->role = Role::kServer;
  return *answer.failure;
}

Result<Wired, Failure> PairTestRun::WireServer(Plan& plan, const QpDetails& own) {
  const bool fixed = sides_.server.choices.gid_index.has_value();
  const auto limit =
      std::chrono::ceil<std::chrono::duration<std::uint32_t, std::milli>>(RdmaCmTimeout(plan));
  const Answer answer = PORTCAP_TRY(Ask({.wire = Wiring{plan, fixed, own, limit.count()}}));
  if (!answer.wired) return channel_.Foreign("it answered out of turn");
  plan.server.gid = answer.wired->gid;
  return *answer.wired;
}

Result<Timings, Failure> PairTestRun::ByHand(const Port& port, Plan& plan) {
  const End& client = plan.client;
  const End& server = plan.server;
  qp_ = PORTCAP_TRY(WiredQp::Create(environment_.provider, port, client, server.size));
  const Wired wired = PORTCAP_TRY(WireServer(plan, qp_->details()));
  PORTCAP_TRY(qp_->Connect(plan.addressing, server, wired.details));
  PORTCAP_TRY(Probe(Step::kWrite, client.size, client.mtu));
  PORTCAP_TRY(Probe(Step::kRead, server.size, server.mtu));

  Timings timings;
  for (std::uint32_t round = 0; round < options_.rounds; ++round) {
    Fill(qp_->outbox(), round, Operation::kWrite);
    timings.write.push_back(PORTCAP_TRY(Transfer(Step::kWrite, client.size, options_.timeout)));
    Fill(qp_->outbox(), round, Operation::kSend);
    timings.send.push_back(PORTCAP_TRY(Transfer(Step::kSend, client.size, options_.timeout)));
    PORTCAP_TRY(Ask({.check = round}));
    timings.read.push_back(PORTCAP_TRY(Transfer(Step::kRead, server.size, options_.timeout)));
    if (!IsIntact(qp_->written(), round, Operation::kRead)) return Corrupt(Step::kRead, round);
  }
  return timings;
}

// A queue pair survives no failure, so going up through the MTUs finds the limit at the cost of
// one.
Result<void, Failure> PairTestRun::Probe(Step step, std::uint32_t size, int mtu) {
  constexpr std::uint32_t kRungs[] = {1, 256, 512, 1024, 2048, 4096};
  for (const std::uint32_t rung : kRungs) {
    PORTCAP_TRY(Transfer(step, std::min(rung, size), options_.probe_timeout));
    if (rung >= size || std::cmp_greater_equal(rung, mtu)) break;
  }
  return {};
}

Result<Duration, Failure> PairTestRun::Transfer(Step step, std::uint32_t size, Duration timeout) {
  std::optional<std::uint32_t>& largest = step == Step::kRead ? largest_read_ : largest_sent_;
  Result<Duration, Failure> time = qp_->Transfer(step, size, timeout);
  if (time) {
    largest = std::max(largest.value_or(0), size);
    return time;
  }
  Failure failure = time.error();
  failure.cause =
      fmt::format("{} of {}: {}", TitleOf(step), cli::Counted(size, "byte"), failure.cause);
  failure.size = size;
  failure.passed = largest;
  return failure;
}

// One limit serves for connecting and for each transfer.
Duration PairTestRun::RdmaCmTimeout(const Plan& plan) const {
  return plan.client.size > kUsualSize ? options_.timeout : options_.probe_timeout;
}

Result<Timings, Failure> PairTestRun::ThroughRdmaCm(Plan& plan) {
  const Wired wired = PORTCAP_TRY(WireServer(plan, {}));
  const Endpoint server{IpAddress::FromGid(plan.server.gid.gid), wired.rdma_cm_port};
  const ClientOptions options{.rounds = options_.rounds,
                              .payload_size = plan.client.size,
                              .timeout = RdmaCmTimeout(plan),
                              .source = IpAddress::FromGid(plan.client.gid.gid)};
  // With the table already read, all the time allowed is the connection's.
  Environment environment = environment_;
  environment.host = FixedHostSource(sides_.host);
  const auto report = RunClient(std::span(&server, 1), options, environment);
  if (!report) return Failure{report.error(), Step::kRdmaCm};
  if (report->path.port.Name() == plan.client.port) {
    return Timings{report->write, report->send, report->read};
  }
  return Failure{
      {ErrorCode::kUnsupported,
       fmt::format("rdma_cm went by {}, which has the same address", report->path.port.Name()),
       "give each port a netdev of its own"},
      Step::kRdmaCm};
}

}  // namespace portcap::ping
