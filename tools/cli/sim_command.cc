#include "portcap/tools/cli/sim_command.h"

#include <fmt/core.h>

#include <cerrno>
#include <charconv>

#include "portcap/addr/simulated.h"
#include "portcap/base/environment.h"
#include "portcap/fabric/capture/capture.h"
#include "portcap/fabric/hub/attachment.h"
#include "portcap/tools/cli/load_host.h"
#include "portcap/tools/sim/pair.h"
#include "portcap/tools/sim/split_devices.h"

namespace portcap::cli {
namespace {

constexpr Duration kListenTimeout = std::chrono::seconds(30);

// As a shell exits.
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

Error Misused(std::string cause, std::string_view command) {
  return {ErrorCode::kInvalidArgument, std::move(cause),
          fmt::format("see portcap {} --help", command)};
}

int RunOne(const std::vector<std::string>& argv, const sim::Variables& environment,
           sim::Children& children, bool json) {
  const Result<pid_t> child = children.Start(argv, environment);
  if (!child) {
    Fail(child.error(), json);
    return child.error().os_error == ENOENT ? kNotFound : kCannotRun;
  }
  while (!children.StatusOf(*child)) children.Await(Deadline(kForever));
  return *children.StatusOf(*child);
}

// Tests that skip themselves for want of a device would otherwise pass for green.
Result<Exit> Judge(int status, bool attached, const SimCommand& command) {
  const auto exit = static_cast<Exit>(status);
  if (attached || status == kCannotRun || status == kNotFound) return exit;
  const Error unused{ErrorCode::kUnavailable, "no process used the simulated fabric",
                     "check that the program did not skip its RDMA work, that it is not static or "
                     "setuid, and that LD_PRELOAD reaches it"};
  if (command.require_attach && status == 0) return unused;
  NoteError({.cause = "warning: " + unused.cause, .remedy = unused.remedy});
  return exit;
}

Result<fabric::Change> ChangeOf(const SimControlCommand& command) {
  using enum SimControlCommand::Action;
  using Kind = fabric::Change::Kind;
  if (command.chance || command.from || command.larger_than) {
    return Misused("only loss takes a chance, --from or --larger-than", "sim ctl");
  }
  if (command.action == kSilence || command.action == kResume) {
    if (command.host) return Misused("name the host without --host", "sim ctl");
    return fabric::Change{command.action == kSilence ? Kind::kSilenceHost : Kind::kResumeHost,
                          command.target};
  }
  const std::string host = command.host.value_or(Variable(kHostVariable));
  if (host.empty()) return Misused("neither --host nor PORTCAP_HOST names a host", "sim ctl");
  const std::map<SimControlCommand::Action, Kind> kinds{{kPortDown, Kind::kPortDown},
                                                        {kPortUp, Kind::kPortUp},
                                                        {kRemove, Kind::kRemoveDevice},
                                                        {kRestore, Kind::kRestoreDevice},
                                                        {kFailOver, Kind::kFailOver}};
  return fabric::Change{kinds.at(command.action), host, command.target};
}

Result<fabric::Faults> FaultsOf(const SimControlCommand& command) {
  if (!command.chance) return Misused("loss needs a chance, such as 0.1 or 10%", "sim ctl");
  if (command.host) return Misused("loss is on a wire; for one way, use --from", "sim ctl");
  return fabric::Faults{.drop = *command.chance,
                        .from = command.from,
                        .larger_than = command.larger_than.value_or(0)};
}

}  // namespace

std::optional<double> ParseChance(std::string_view text) {
  const bool percent = text.ends_with('%');
  if (percent) text.remove_suffix(1);
  double chance = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), chance);
  if (percent) chance /= 100;
  const bool valid = error == std::errc{} && stop == text.end() && chance >= 0 && chance <= 1;
  return valid ? std::optional(chance) : std::nullopt;
}

Result<Exit> Run(const SimCommand& command, bool json) {
  if (command.command.empty() && !command.server) {
    return Misused("give either -- CMD, or --server and --client", "sim");
  }
  const fabric::Description description =
      sim::SplitMixedDevices(PORTCAP_TRY(LoadFabricFile(command.fabric.value_or("builtin"))));
  const Host* host = command.server ? &sim::ServerHost(description)
                                    : PORTCAP_TRY(ChooseHost(description, command.host));
  const auto capture = command.capture ? std::make_shared<fabric::Capture>() : nullptr;
  // A path that cannot be written is better found before the run than after it.
  if (capture) PORTCAP_TRY(capture->Save(*command.capture));

  const std::unique_ptr<sim::Children> children = PORTCAP_TRY(sim::Children::Create());
  const sim::Stage stage = PORTCAP_TRY(sim::Stage::Open(description, capture));
  const Result<int> status =
      command.server
          ? sim::RunPair({.server = {*command.server, *host->name},
                          .client = {*command.client, *sim::ClientHost(description).name},
                          .listen_timeout = command.timeout.value_or(kListenTimeout)},
                         stage, *children)
          : RunOne(command.command, stage.EnvironmentOn(*host->name), *children, json);
  children->EndAll();
  if (capture) PORTCAP_TRY(capture->Save(*command.capture));
  return Judge(PORTCAP_TRY(status), stage.hub().attached() > 0, command);
}

Result<Exit> Run(const SimControlCommand& command, bool json) {
  Fd hub = PORTCAP_TRY(sim::ConnectToOwnRun());
  if (command.action == SimControlCommand::Action::kLoss) {
    const fabric::Faults faults = PORTCAP_TRY(FaultsOf(command));
    PORTCAP_TRY(fabric::SetFaultsThroughHub(std::move(hub), command.target, faults));
  } else {
    const fabric::Change change = PORTCAP_TRY(ChangeOf(command));
    PORTCAP_TRY(fabric::ApplyThroughHub(std::move(hub), change));
  }
  if (json) PORTCAP_TRY(PrintJson([](Json& /*document*/) {}));
  return Exit::kDone;
}

}  // namespace portcap::cli
