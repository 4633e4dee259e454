#include "portcap/tools/ping/manual_command.h"

#include <fmt/core.h>

#include "portcap/base/printable.h"
#include "portcap/tools/ping/view.h"

namespace portcap::cli {
namespace {

ping::Choices OwnChoices(const PingCommand& command) {
  ping::Choices choices = command.own;
  choices.size = command.size;
  return choices;
}

Result<Exit> ShowPair(const ping::ManualReport& report, std::uint32_t rounds, bool json) {
  const ping::PairReport& pair = report.pairs.front();
  const auto describe = [&](Json& document) {
    DescribeRun(document, report, rounds);
    DescribePair(document, pair);
  };
  if (json) {
    PORTCAP_TRY(PrintJson(describe));
  } else {
    PORTCAP_TRY(Print(RenderPair(pair, rounds)));
    if (pair.failure) NoteError(*pair.failure);
  }
  return pair.failure ? Exit::kNo : Exit::kDone;
}

Result<Exit> RunClient(const PingCommand& command, std::span<const Endpoint> candidates,
                       const Host& host, bool json) {
  ping::ManualOptions options{
      .own = OwnChoices(command), .peer = command.peer, .sweep = command.sweep};
  options.rounds = command.rounds.value_or(options.rounds);
  if (command.timeout) options.timeout = options.patience = *command.timeout;
  Environment environment = DefaultEnvironment();
  environment.host = FixedHostSource(host);
  const ping::ManualReport report =
      PORTCAP_TRY(ping::RunManualClient(candidates, options, environment));
  if (!command.sweep) return ShowPair(report, options.rounds, json);

  const auto describe = [&](Json& document) {
    DescribeRun(document, report, options.rounds);
    DescribeSweep(document, report);
  };
  PORTCAP_TRY(json ? PrintJson(describe) : Print(RenderSweep(report)));
  const Tally tally = TallyOf(report);
  return tally.passed > 0 && tally.failed == 0 ? Exit::kDone : Exit::kNo;
}

Result<void> ShowOutcome(const Endpoint& client, const ping::Outcome& outcome, bool json) {
  if (!json) {
    const std::string line =
        fmt::format("{} from {} to {}: {}", client.ToString(), outcome.client_port,
                    outcome.server_port, outcome.error ? outcome.error->cause : "verified");
    return Print(Printable(line) + "\n");
  }
  const auto describe = [&](Json& document) {
    document.Derived("peer", client.ToString());
    document.Derived("client_port", outcome.client_port);
    document.Derived("server_port", outcome.server_port);
    document.Derived("error", outcome.error);
  };
  return PrintJson(describe, JsonLayout::kOneLine);
}

Result<Exit> RunServer(const PingCommand& command, std::span<const Endpoint> locals,
                       const Host& host, bool json) {
  const auto show = [&](const Endpoint& client, const ping::Outcome& outcome) {
    if (const Result<void> shown = ShowOutcome(client, outcome, json); !shown) {
      NoteError(shown.error());
    }
  };
  const ping::ManualServerOptions options{.choices = OwnChoices(command),
                                          .once = command.once,
                                          .timeout = command.timeout.value_or(kDefaultTimeout),
                                          .on_outcome = show,
                                          .on_error = NoteError};
  PORTCAP_TRY(ping::SideOf(host, options.choices, ping::Role::kServer));
  const ping::Switchboard board = PORTCAP_TRY(ping::Switchboard::Open(locals));
  for (const Endpoint& local : board.endpoints()) Note("listening on " + local.ToString());
  const bool passed = PORTCAP_TRY(ping::RunManualServer(board, options, DefaultEnvironment()));
  return passed ? Exit::kDone : Exit::kNo;
}

}  // namespace

Result<Exit> RunManual(const PingCommand& command, std::span<const Endpoint> endpoints,
                       const Host& host, bool json) {
  return command.listen ? RunServer(command, endpoints, host, json)
                        : RunClient(command, endpoints, host, json);
}

}  // namespace portcap::cli
