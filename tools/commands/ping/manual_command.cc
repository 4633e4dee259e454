#include "portcap/tools/commands/ping/manual_command.h"

#include <fmt/core.h>

#include "portcap/base/environment.h"
#include "portcap/base/printable.h"
#include "portcap/base/text.h"
#include "portcap/tools/commands/ping/token.h"
#include "portcap/tools/commands/ping/view.h"

namespace portcap::cli {
namespace {

ping::Choices OwnChoices(const PingCommand& command) {
  ping::Choices choices = command.own;
  choices.size = command.size;
  return choices;
}

// Empty if none is given.
std::string GivenToken() { return std::string(Trim(GetEnv(ping::kTokenVariable))); }

// Empty if it cannot be had, which leaves the token that the server prints.
std::string UserTokenOrNote() {
  const Result<std::string> token = ping::UserToken();
  if (token) return *token;
  Note(
      fmt::format("the token file is not used: {}; {}", token.error().cause, token.error().remedy));
  return "";
}

// The user's token is never printed, since it outlasts the server and a log may be shared.
Result<std::vector<std::string>> ServerTokens() {
  if (const std::string given = GivenToken(); !given.empty()) return std::vector{given};
  std::vector tokens{PORTCAP_TRY(ping::RandomText())};
  if (const std::string own = UserTokenOrNote(); !own.empty()) tokens.push_back(own);
  Note(fmt::format("a client that does not share this home directory needs {}={}",
                   ping::kTokenVariable, tokens.front()));
  return tokens;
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

Result<Exit> PingManually(const PingCommand& command, std::span<const Endpoint> candidates,
                          const Host& host, bool json) {
  ping::ManualOptions options{
      .own = OwnChoices(command), .peer = command.peer, .sweep = command.sweep};
  options.rounds = command.rounds.value_or(options.rounds);
  options.token = GivenToken();
  if (options.token.empty()) options.token = UserTokenOrNote();
  if (command.timeout) options.timeout = options.probe_timeout = *command.timeout;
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
  ping::ManualServerOptions options{.choices = OwnChoices(command),
                                    .once = command.once,
                                    .timeout = command.timeout.value_or(kDefaultTimeout),
                                    .on_outcome = show,
                                    .on_error = NoteError};
  PORTCAP_TRY(ping::SideOf(host, options.choices, ping::Role::kServer));
  const ping::ControlListener board = PORTCAP_TRY(ping::ControlListener::Open(locals));
  options.tokens = PORTCAP_TRY(ServerTokens());
  for (const Endpoint& local : board.endpoints()) Note("listening on " + local.ToString());
  const bool passed = PORTCAP_TRY(ping::RunManualServer(board, options, DefaultEnvironment()));
  return passed ? Exit::kDone : Exit::kNo;
}

}  // namespace

Result<Exit> RunManual(const PingCommand& command, std::span<const Endpoint> endpoints,
                       const Host& host, bool json) {
  return command.listen ? RunServer(command, endpoints, host, json)
                        : PingManually(command, endpoints, host, json);
}

}  // namespace portcap::cli
