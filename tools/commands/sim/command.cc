#include "portcap/tools/commands/sim/command.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <random>

#include "portcap/addr/simulated.h"
#include "portcap/base/environment.h"
#include "portcap/base/text.h"
#include "portcap/fabric/capture/capture.h"
#include "portcap/fabric/hub/attachment.h"
#include "portcap/fabric/memory_limit.h"
#include "portcap/fabric/validate.h"
#include "portcap/tools/commands/sim/bypass.h"
#include "portcap/tools/commands/sim/findings.h"
#include "portcap/tools/commands/sim/pair.h"
#include "portcap/tools/commands/sim/split_devices.h"
#include "portcap/tools/commands/sim/traffic_view.h"
#include "portcap/tools/common/load_host.h"

namespace portcap::cli {
namespace {

using fabric::host::Networking;

constexpr Duration kListenTimeout = std::chrono::seconds(30);

// As a shell exits.
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

Error Misused(std::string cause, std::string_view command) {
  return {ErrorCode::kInvalidArgument, std::move(cause),
          fmt::format("see portcap {} --help", command)};
}

void Warn(const Error& error) {
  NoteError({.cause = "warning: " + error.cause, .remedy = error.remedy});
}

Result<sim::Ending> RunOne(const SimCommand& command, const Host& host, const sim::SimRun& sim_run,
                           sim::Children& children, bool json) {
  const Result<pid_t> child =
      children.Start(PORTCAP_TRY(sim_run.ProgramOn(*host.name, command.command)));
  if (!child) return sim::Ending{FailToStart(child.error(), json)};
  const bool ended = children.AwaitUntil([&] { return children.StatusOf(*child).has_value(); });
  return sim::Ending{ended ? *children.StatusOf(*child) : *children.cut_short()};
}

sim::Pair PairOf(const SimCommand& command, const fabric::Description& description) {
  return {.server = {*command.server, *sim::ServerHost(description).name},
          .client = {*command.client, *sim::ClientHost(description).name},
          .listen_timeout = command.timeout.value_or(kListenTimeout),
          .server_timeout = command.verdict.server_timeout.value_or(lab::kServerTimeout),
          .daemon = command.verdict.daemon};
}

// Tests that skip themselves would otherwise pass for green.
Result<Exit> Judge(int status, const sim::SimRun& sim_run, const SimCommand& command) {
  const bool attached = sim_run.was_used();
  const Error unused{ErrorCode::kUnavailable, "no process used the simulated fabric",
                     "check that the program did not skip its RDMA work, that it is not static or "
                     "setuid, and that LD_PRELOAD reaches it"};
  if (status == 0 && command.verdict.require_attach) {
    if (!attached) return unused;
    if (std::ranges::none_of(sim_run.hub().Traffic(), &fabric::WireTraffic::Any)) {
      return Error{ErrorCode::kUnavailable, "no connection or packet crossed the simulated fabric",
                   "check that the program did not skip its RDMA work; if it only reads devices, "
                   "leave out --require-attach"};
    }
  }
  if (!attached && status != kCannotRun && status != kNotFound) {
    Warn(unused);
  }
  return static_cast<Exit>(status);
}

// Runs the programs to their end, and reports on them.
Result<Exit> Perform(const SimCommand& command, const fabric::Description& description,
                     const Host& host, const sim::SimRun& sim_run, sim::Children& children,
                     const Findings& findings, bool json) {
  const std::optional<Duration> limit = command.verdict.run_timeout;
  if (limit) children.SetTimeLimit(*limit);
  const Result<sim::Ending> ending =
      command.server ? sim::RunPair(PairOf(command, description), sim_run, children)
                     : RunOne(command, host, sim_run, children, json);
  const bool timed_out = children.cut_short() == sim::kTimedOut;
  children.EndAll();
  const Result<void> delivered = sim_run.Finish();
  Note("portcap sim: traffic: " + TrafficText(sim_run.hub().Traffic()));
  if (const std::string found = findings.Summary(); !found.empty()) {
    Note("portcap sim: findings: " + found);
  }

  const auto [status, note] = PORTCAP_TRY(ending);
  if (!note.empty()) Note("portcap: " + note);
  if (timed_out && status == sim::kTimedOut) {
    Fail({ErrorCode::kTimedOut, "the run did not end within " + FormatDuration(*limit),
          "look for a hang, or raise --run-timeout"},
         json);
    return static_cast<Exit>(status);
  }
  if (status == 0) PORTCAP_TRY(delivered);
  if (!delivered) NoteError(delivered.error());
  if (status == 0) PORTCAP_TRY(findings.Judge());
  return Judge(status, sim_run, command);
}

Result<fabric::Description> DescriptionOf(const SimCommand& command) {
  if (!command.roce && !command.iwarp) {
    return sim::SplitMixedDevices(PORTCAP_TRY(LoadFabricFile(command.fabric.value_or("builtin"))));
  }
  if (!GetEnv(kSimVariable).empty()) {
    return Error{ErrorCode::kUnsupported, "--roce and --iwarp cannot be used within a run of sim",
                 "start this run from outside the other"};
  }
  return sim::DescribeThisMachine({command.roce, command.iwarp, !command.no_mpa_crc});
}

Result<Networking> ChooseNetworking(const SimCommand& command,
                                    const fabric::Description& description,
                                    const std::filesystem::path& directory) {
  if (command.roce || command.iwarp) return Networking::kReal;
  if (!command.shared_network) {
    const TemporaryDirectory scratch = PORTCAP_TRY(TemporaryDirectory::CreateIn(directory));
    const Result<void> isolated = fabric::host::CheckIsolation(description, scratch.path());
    if (isolated) return Networking::kIsolated;
    Note(fmt::format(
        "portcap sim: sharing the machine's network ({}): faults do not cut ordinary sockets, and "
        "static programs are not held in",
        isolated.error().cause));
  }
  PORTCAP_TRY(sim::CheckLoadsLibrary(command.command));
  for (const std::optional<std::string>& line : {command.server, command.client}) {
    PORTCAP_TRY(sim::CheckLineLoadsLibrary(line.value_or("")));
  }
  return Networking::kShared;
}

Result<void> SetMemoryLock(std::string_view text, fabric::Description& description) {
  const auto limit = fabric::ParseMemoryLimit(text);
  if (!limit) {
    return Misused(fmt::format("--memlock: \"{}\" is not {}", text, fabric::kMemoryLimitForm),
                   "sim");
  }
  for (fabric::HostDescription& host : description.hosts) host.memory_lock = *limit;
  return {};
}

Result<fabric::HubOptions> HubOptionsOf(const SimCommand& command, Findings& findings) {
  fabric::HubOptions options{.checks = PORTCAP_TRY(ChecksWithout(command.no_check)),
                             .on_finding = std::bind_front(&Findings::Add, &findings)};
  if (command.jitter) {
    options.jitter_seed = command.seed.value_or(std::random_device{}());
    Note(
        fmt::format("portcap sim: timing varies as with --jitter --seed {}", *options.jitter_seed));
  }
  return options;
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
  const std::string host = command.host.value_or(GetEnv(kHostVariable));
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

int FailToStart(const Error& error, bool json) {
  Fail(error, json);
  return error.os_error == ENOENT ? kNotFound : kCannotRun;
}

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
  fabric::Description description = PORTCAP_TRY(DescriptionOf(command));
  if (command.memlock) PORTCAP_TRY(SetMemoryLock(*command.memlock, description));
  Findings findings;
  const fabric::HubOptions hub_options = PORTCAP_TRY(HubOptionsOf(command, findings));
  // An outer run's host need not be one of ours.
  if (!GetEnv(kSimVariable).empty() && !PlaceOfHost(description, GetEnv(kHostVariable)))
    unsetenv(kHostVariable);
  const Host* host = command.server ? &sim::ServerHost(description)
                                    : PORTCAP_TRY(ChooseHost(description, command.host));
  const auto capture = command.capture ? std::make_shared<fabric::Capture>() : nullptr;
  // A path that cannot be written is better found before the run than after it.
  if (capture) PORTCAP_TRY(capture->StreamTo(*command.capture));

  const std::unique_ptr<sim::Children> children = PORTCAP_TRY(sim::Children::Create());
  // Both processes own it, so that it goes whichever is killed.
  TemporaryDirectory directory = PORTCAP_TRY(sim::MakeRunDirectory());
  const Networking networking =
      PORTCAP_TRY(ChooseNetworking(command, description, directory.path()));
  if (const std::optional<int> status = PORTCAP_TRY(children->ForkGuardian())) {
    if (capture) fabric::Capture::DropIncompletePacket(*command.capture);
    return static_cast<Exit>(*status);
  }
  const sim::SimRun sim_run = PORTCAP_TRY(sim::SimRun::Open(
      std::move(directory), description, {networking, capture, hub_options, Warn}));
  const Exit exit =
      PORTCAP_TRY(Perform(command, description, *host, sim_run, *children, findings, json));
  if (capture) PORTCAP_TRY(capture->status());
  return exit;
}

Result<Exit> Run(const SimControlCommand& command, bool json) {
  Fd hub = PORTCAP_TRY(fabric::ConnectToHub(PORTCAP_TRY(sim::OwnRun()).HubSocket()));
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
