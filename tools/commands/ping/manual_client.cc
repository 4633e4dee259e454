#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <future>

#include "portcap/tools/commands/ping/gids.h"
#include "portcap/tools/commands/ping/manual.h"
#include "portcap/tools/commands/ping/pair_test_run.h"
#include "portcap/tools/commands/ping/token.h"
#include "portcap/tools/common/port_names.h"

namespace portcap::ping {
namespace {

// Dead pairs only wait, so many can be tried at once; but not so many large ones that they would
// exhaust the locked-memory limit.
constexpr std::size_t kMaxTestsAtOnce = 16;
constexpr std::size_t kMaxBytesAtOnce = 1 << 20;

Result<Introduction> Greet(ControlChannel& line, std::string_view token) {
  PORTCAP_TRY(line.Send(Greeting{}));
  const Challenge challenge = PORTCAP_TRY(line.Receive<Challenge>());
  PORTCAP_TRY(line.Send(Proof{Sign(token, challenge.nonce)}));
  Introduction introduction = PORTCAP_TRY(line.Receive<Introduction>());
  if (!introduction.refusal && !introduction.side.table.ports.empty()) return introduction;
  Error error = introduction.refusal.value_or(
      Error{ErrorCode::kNoRdmaPort, "it offers no port", "on the server, run: portcap doctor"});
  error.cause = fmt::format("{} refused: {}", line.peer().ToString(), error.cause);
  return error;
}

// Never empty.
Result<PortTable> Select(const PortTable& all, const Choices& choices, Role role) {
  PortTable table = PORTCAP_TRY(cli::SelectPorts(all, choices.devices));
  if (!table.ports.empty()) return table;
  return Error{ErrorCode::kNoRdmaPort,
               table.unread.empty() ? fmt::format("the {} has no RDMA port", NameOf(role))
                                    : fmt::format("the {}'s {} cannot be read: {}", NameOf(role),
                                                  table.unread[0].name, table.unread[0].reason),
               fmt::format("on the {}, run: portcap doctor", NameOf(role))};
}

// The server's side, narrowed by what the client asks of it.
Result<Side> ServerSide(const Introduction& introduction, const ManualOptions& options) {
  Side side = introduction.side;
  const std::optional<int> fixed = side.choices.gid_index;
  const std::optional<int> asked = options.peer.gid_index;
  if (fixed && asked && fixed != asked) {
    return Error{ErrorCode::kInvalidArgument,
                 fmt::format("the server was started with --gid-index {}", *fixed),
                 "leave out --peer-gid-index, or start the server without an index"};
  }
  if (asked) side.choices.gid_index = asked;

  Result<PortTable> table = Select(side.table, options.peer, Role::kServer);
  if (!table) {
    Error error = table.error();
    error.cause = "among the ports that the server offers, " + error.cause;
    return error;
  }
  side.table = *std::move(table);
  // With nothing else to go by, an address of an RDMA port means that port.
  const Port* addressed = FindPort(side.table, introduction.addressed_port.value_or(""));
  if (addressed && !options.sweep && options.own.devices.empty() && options.peer.devices.empty()) {
    side.table = PortTable{{*addressed}};
  }
  return side;
}

// Its ports would be left out, and the sweep could pass without them.
Result<void> RefuseUnreadDevices(const Side& side, Role role) {
  if (side.table.unread.empty()) return {};
  const UnreadDevice& device = side.table.unread.front();
  return Error{
      ErrorCode::kUnavailable,
      fmt::format("the {}'s {} cannot be read: {}", NameOf(role), device.name, device.reason),
      fmt::format("run `portcap doctor` on the {}, or name its other ports with {}", NameOf(role),
                  role == Role::kClient ? "--device" : "--peer-device")};
}

std::vector<PortPair> AllPairs(const Sides& sides) {
  std::vector<PortPair> pairs;
  for (const Port& client : sides.client.table.ports) {
    for (const Port& server : sides.server.table.ports) pairs.push_back({&client, &server});
  }
  return pairs;
}

PairReport PlanReport(const Sides& sides, PortPair ports, bool sweep) {
  PairReport report{ports.client->Name(), ports.server->Name(),
                    AreOfOneKind(*ports.client, *ports.server)};
  if (!sweep && report.of_one_kind && ports.client->Has(Cap::kIwCm)) {
    report.failure = {
        {ErrorCode::kUnsupported,
         fmt::format("{} is iWARP, whose queue pairs only rdma_cm can connect", report.client_port),
         "use --sweep, which takes iWARP through rdma_cm; or another --device"},
        Step::kTable};
  } else if (const Result<Plan, Failure> plan = PlanPair(sides, *ports.client, *ports.server)) {
    report.plan = *plan;
  } else {
    report.failure = plan.error();
  }
  return report;
}

std::size_t LinesFor(std::span<const PairReport> reports) {
  std::size_t planned = 0;
  std::size_t largest = 1;
  for (const PairReport& report : reports) {
    if (!report.plan) continue;
    ++planned;
    largest = std::max<std::size_t>({largest, report.plan->client.size, report.plan->server.size});
  }
  return std::clamp<std::size_t>(std::min(planned, kMaxBytesAtOnce / largest), 1, kMaxTestsAtOnce);
}

// Shares the pairs out among `first`, which has greeted, and as many more lines as are of use.
Result<void> TryPairs(ControlChannel first, std::span<const PortPair> pairs,
                      std::span<PairReport> reports, const Sides& sides,
                      const ManualOptions& options, const Environment& environment) {
  // All are open before any ends, so a server with --once sees one run.
  const std::array server{first.peer()};
  std::vector<ControlChannel> lines;
  lines.push_back(std::move(first));
  for (std::size_t wanted = LinesFor(reports); lines.size() < wanted;) {
    lines.push_back(PORTCAP_TRY(ControlChannel::Dial(server, options.timeout)));
  }

  const bool any_alike = std::ranges::any_of(reports, &PairReport::of_one_kind);
  std::atomic<std::size_t> next = 0;
  const auto work = [&](ControlChannel line, bool greeted) -> Result<void> {
    if (!greeted) PORTCAP_TRY(Greet(line, options.token));
    for (std::size_t i = next++; i < pairs.size(); i = next++) {
      if (any_alike && !reports[i].of_one_kind) continue;
      PORTCAP_TRY(PairTestRun(line, sides, options, environment).Run(pairs[i], reports[i]));
    }
    return line.Send(TestRequest{});
  };
  std::vector<std::future<Result<void>>> workers;
  workers.reserve(lines.size());
  for (ControlChannel& line : lines) {
    workers.push_back(std::async(std::launch::async, work, std::move(line), workers.empty()));
  }
  for (auto& worker : workers) {
    if (const Result<void> done = worker.get(); !done) {
      next = pairs.size();
      return done.error();
    }
  }
  return {};
}

}  // namespace

Result<Side> SideOf(const Host& host, const Choices& choices, Role role) {
  PortTable table = PORTCAP_TRY(Select(host.table, choices, role));
  return Side{WithAddressesAsGids(host, std::move(table)), choices};
}

Result<ManualReport> RunManualClient(std::span<const Endpoint> candidates,
                                     const ManualOptions& options, const Environment& environment) {
  Sides sides;
  sides.host = *PORTCAP_TRY(environment.host->Current());
  sides.client = PORTCAP_TRY(SideOf(sides.host, options.own, Role::kClient));
  ControlChannel line = PORTCAP_TRY(ControlChannel::Dial(candidates, options.timeout));
  const Introduction introduction = PORTCAP_TRY(Greet(line, options.token));
  sides.server = PORTCAP_TRY(ServerSide(introduction, options));
  sides.addressed = std::get<IpAddress>(line.peer().address).ToGid();
  if (options.sweep) {
    PORTCAP_TRY(RefuseUnreadDevices(sides.client, Role::kClient));
    PORTCAP_TRY(RefuseUnreadDevices(sides.server, Role::kServer));
  }

  ManualReport report{line.peer(), sides.host.name, introduction.host};
  for (const Port& port : sides.server.table.ports) report.server_ports.push_back(port.Name());
  const std::vector<PortPair> pairs =
      options.sweep ? AllPairs(sides) : std::vector{ChoosePair(sides)};
  for (const PortPair ports : pairs)
    report.pairs.push_back(PlanReport(sides, ports, options.sweep));
  PORTCAP_TRY(TryPairs(std::move(line), pairs, report.pairs, sides, options, environment));
  return report;
}

}  // namespace portcap::ping
