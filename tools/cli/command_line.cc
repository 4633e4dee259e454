#include "portcap/tools/cli/command_line.h"

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/text.h"
#include "portcap/tools/cli/help.h"
#include "portcap/tools/cli/options.h"

namespace portcap::cli {
namespace {

void AddOptions(CLI::App& app, PortsCommand& command) {
  app.add_option("name", command.names, "Only this device, port or netdev")
      ->type_name("DEV[/PORT]");
  app.add_flag("-v,--verbose", command.verbose, "Show everything, with GIDs and pkeys");
  AddHostOptions(app, command.host);
}

void AddOptions(CLI::App& app, RouteCommand& command) {
  app.add_option("DEST", command.destination, "An IP address, a host name or ib:GID[%PKEY]")
      ->required()
      ->type_name("");
  AddText(app, "--from", "SRC", command.source, "The address to bind to");
  AddHostOptions(app, command.host);
}

void AddOptions(CLI::App& app, SnapshotCommand& command) {
  AddText(app, "-o,--output", "FILE", command.output, "Write this file, whole or not at all");
  AddHostOptions(app, command.host);
}

// Gives --server.
template <typename T>
CLI::Option* AddPairOptions(CLI::App& app, T& command) {
  CLI::Option* server =
      AddText(app, "--server", "CMD", command.server, "Your shell command; it starts first");
  CLI::Option* client =
      AddText(app, "--client", "CMD", command.client, "Starts once the server listens");
  client->needs(server);
  return server->needs(client);
}

void AddOptions(CLI::App& app, SimCommand& command) {
  AddText(app, "--fabric", "FILE", command.fabric, "A fabric file (builtin)");
  CLI::Option* host =
      AddText(app, "--host", "NAME", command.host, "Where CMD runs ($PORTCAP_HOST, or the first)");
  AddText(app, "--capture", "PCAP", command.capture, "Write the handshakes, for Wireshark");
  app.add_flag("--require-attach", command.require_attach, "Fail if no process used the fabric");
  CLI::Option* server = AddPairOptions(app, command)->excludes(host);
  AddDuration(app, "--timeout", command.timeout, "For the server to listen (30s)")->needs(server);
}

void AddOptions(CLI::App& app, SimControlCommand& command) {
  const std::string actions =
      "port-down, port-up, remove, restore, fail-over, silence, resume or loss";
  AddParsed(app, "ACTION", "", command.action, FromName<SimControlCommand::Action>, actions,
            "One of those below, or fail-over")
      ->required();
  app.add_option("TARGET", command.target, "The port, device, bond, host or wire")
      ->required()
      ->type_name("");
  AddParsed(app, "CHANCE", "", command.chance, ParseChance, "a chance from 0 to 1, or 0% to 100%",
            "For loss: of each packet. 0 ends it");
  AddText(app, "--host", "NAME", command.host, "Whose port, device or bond ($PORTCAP_HOST)");
  AddText(app, "--from", "HOST", command.from, "Lose only what this host sends");
  AddCount(app, "--larger-than", command.larger_than, 1, 1 << 20,
           "Lose only packets with more bytes of payload");
}

void AddSelectionOptions(CLI::App& app, MatrixCommand& command) {
  app.option_defaults()->group("Cells");
  matrix::Selection& selection = command.selection;
  CLI::Option* kernel = AddList(app, "--kernel", selection.kernels, "6.1, 6.12");
  CLI::Option* image =
      AddText(app, "--kernel-image", "FILE", command.kernel_image, "Your own kernel");
  CLI::Option* modules =
      AddText(app, "--kernel-modules", "DIR", command.kernel_modules, "Its lib/modules/RELEASE");
  image->needs(modules);
  modules->needs(image);
  AddList(app, "--device", selection.devices, "rxe, siw, mixed, mixed-ib1, ..., sim, none");
  AddList(app, "--topology", selection.topologies, "one-host, two-guests");
  AddList(app, "--family", selection.families, "ipv4, ipv6");
  AddList(app, "--scenario", selection.scenarios, "Names from `portcap matrix list`");
  AddParsed(app, "--shard", "I/N", selection.shard, matrix::Shard::Parse, "a share such as 1/4",
            "Run the I-th of N shares");
  app.add_flag("--here", command.here, "Use this host's ports, and change nothing")
      ->excludes(kernel, image);
  AddPairOptions(app, command);
}

void AddOptions(CLI::App& app, MatrixCommand& command) {
  AddParsed(app, "ACTION", "", command.action, FromName<MatrixCommand::Action>,
            "run, list, prepare or shell; put -- before a command of your own",
            "run (the default), list, prepare or shell");
  AddSelectionOptions(app, command);

  app.option_defaults()->group("Running");
  lab::GuestOptions& guest = command.guest;
  AddCount(app, "-j,--jobs", command.jobs, 1, 256, "Cells at a time (one a core, at most 8)");
  AddDuration(app, "--timeout", command.timeout, "For each cell (60s)");
  AddDuration(app, "--boot-timeout", guest.boot_timeout, "For each guest (2m)");
  AddCount(app, "--memory", guest.memory_mib, 256, 1 << 20, "MiB for each guest (1024)");
  AddCount(app, "--cpus", guest.cpus, 1, 64, "For each guest (1)");
  AddParsed(app, "--accel", "NAME", guest.accelerator, FromName<lab::Accelerator>, "tcg or kvm",
            "tcg (emulation, the default) or kvm");
  AddText(app, "--cache", "DIR", command.cache, "For prepared kernels (~/.cache/portcap)");

  app.option_defaults()->group("Results");
  AddText(app, "-o,--output", "FILE", command.output, "Write JSON");
  AddText(app, "--junit", "FILE", command.junit, "Write JUnit XML");
  AddText(app, "--html", "FILE", command.html, "Write one page with the grid and the logs");
  AddText(app, "--differences", "FILE", command.differences,
          "Write how the transports differ, as Markdown");
  AddText(app, "--baseline", "FILE", command.baseline, "Show what changed since this JSON result");
  AddText(app, "--artifacts", "DIR", command.artifacts, "Bring back logs and $PORTCAP_ARTIFACTS");
}

void AddOptions(CLI::App& /*app*/, DemoCommand& /*command*/) {}

void AddOptions(CLI::App& /*app*/, LabAgentCommand& /*command*/) {}

void AddOptions(CLI::App& app, LabRoleCommand& command) {
  app.add_option("scenario", command.scenario)->required();
  app.add_option("role", command.role)->required();
}

// What follows "--" in `portcap matrix` and `portcap sim` is the user's own, and never parsed.
std::optional<std::vector<std::string>> TakeUsersCommand(std::vector<std::string>& arguments) {
  const auto mark = std::ranges::find(arguments, "--");
  const bool takes_one =
      arguments.front() == kMatrixHelp.name || arguments.front() == kSimHelp.name;
  if (!takes_one || mark == arguments.end()) return std::nullopt;
  std::vector<std::string> words(mark + 1, arguments.end());
  arguments.erase(mark, arguments.end());
  return words;
}

// Empty if it is taken, and otherwise why not.
template <typename T>
std::optional<std::string> GiveUsersCommand(T& chosen, const std::vector<std::string>& words) {
  if constexpr (requires { chosen.command; }) {
    if (words.empty()) return "no command follows --";
    if (chosen.client) return "give either -- CMD, or --server and --client";
    chosen.command = words;
    return std::nullopt;
  }
  return "this takes no command after --";
}

struct Parsing {
  const std::vector<std::string>& arguments;
  Command chosen;  // Once a subcommand has parsed, that one, or its own subcommand.
};

template <typename T>
CLI::App& AddCommand(CLI::App& parent, const Help& help, Parsing& parsing) {
  CLI::App& app = *parent.add_subcommand(help.name, help.summary)->footer(help.examples);
  // To declare every command's options would take longer than to list a port.
  if (!std::same_as<T, PortsCommand> && std::ranges::count(parsing.arguments, help.name) == 0) {
    return app;
  }
  const auto command = std::make_shared<T>();
  AddOptions(app, *command);
  app.add_flag("--json")->description("Write the result as JSON");
  app.callback([command, &parsing, &app] {
    if (app.get_subcommands().empty()) parsing.chosen = *command;
  });
  return app;
}

// The command may follow options, and is `ports` if there is none.
void PutCommandFirst(const CLI::App& app, std::vector<std::string>& arguments) {
  constexpr std::string_view kTakeValues[] = {"--sysroot", "--snapshot", "--fabric", "--host",
                                              "--timeout"};
  constexpr std::string_view kStandAlone[] = {"-h", "--help", "--version"};
  if (!arguments.empty() && std::ranges::count(kStandAlone, arguments.front()) > 0) return;
  auto word = arguments.begin();
  while (word != arguments.end() && word->starts_with('-')) {
    const bool takes_value = std::ranges::count(kTakeValues, *word) > 0;
    word = std::ranges::next(word, takes_value ? 2 : 1, arguments.end());
  }
  const auto is_named = [&](const CLI::App* command) { return command->get_name() == *word; };
  if (word != arguments.end() && !app.get_subcommands(is_named).empty()) {
    std::rotate(arguments.begin(), word, word + 1);
  } else {
    arguments.insert(arguments.begin(), kPortsHelp.name);
  }
}

}  // namespace

Result<Exit> Run(const ShowText& command, bool /*json*/) {
  PORTCAP_TRY(Print(command.text));
  return Exit::kDone;
}

Result<Command> ParseCommandLine(std::vector<std::string> arguments) {
  Parsing parsing{arguments};
  CLI::App app(kProgramHelp.summary, kProgramHelp.name);
  app.set_version_flag("--version", kVersion, "Print the version and exit");
  app.require_subcommand(1);
  AddCommand<PortsCommand>(app, kPortsHelp, parsing);
  AddCommand<RouteCommand>(app, kRouteHelp, parsing);
  AddCommand<PingCommand>(app, kPingHelp, parsing);
  AddCommand<DoctorCommand>(app, kDoctorHelp, parsing);
  AddCommand<EnvCommand>(app, kEnvHelp, parsing);
  AddCommand<DecodeCommand>(app, kDecodeHelp, parsing);
  AddCommand<WatchCommand>(app, kWatchHelp, parsing);
  AddCommand<CompareCommand>(app, kCompareHelp, parsing);
  AddCommand<SnapshotCommand>(app, kSnapshotHelp, parsing);
  AddCommand<DemoCommand>(app, kDemoHelp, parsing);
  AddCommand<SimControlCommand>(AddCommand<SimCommand>(app, kSimHelp, parsing), kSimControlHelp,
                                parsing);
  AddCommand<MatrixCommand>(app, kMatrixHelp, parsing);
  AddCommand<LabAgentCommand>(app, {"lab-agent", "", ""}, parsing).group("");
  AddCommand<LabRoleCommand>(app, {"lab-role", "", ""}, parsing).group("");
  app.footer(kProgramHelp.examples);

  PutCommandFirst(app, arguments);
  const std::string command_name = arguments.front();
  const std::optional<std::vector<std::string>> users_command = TakeUsersCommand(arguments);
  const auto misused = [&](std::string cause) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = std::move(cause),
                 .remedy = fmt::format("see portcap {} --help", command_name)};
  };
  std::ranges::reverse(arguments);  // As CLI11 takes them.
  try {
    app.parse(arguments);
  } catch (const CLI::CallForVersion&) {
    return ShowText{fmt::format("{}\n", kVersion)};
  } catch (const CLI::CallForHelp&) {
    return ShowText{app.help()};
  } catch (const CLI::ExtrasError& error) {
    const bool forgot_mark = command_name == kSimHelp.name && !users_command;
    return misused(fmt::format("{}{}", error.what(),
                               forgot_mark ? "; put -- before a command of your own" : ""));
  } catch (const CLI::ParseError& error) {
    return misused(error.what());
  }
  if (users_command) {
    const auto give = [&](auto& command) { return GiveUsersCommand(command, *users_command); };
    if (const std::optional<std::string> refusal = std::visit(give, parsing.chosen))
      return misused(*refusal);
  }
  return parsing.chosen;
}

bool WantsJson(const std::vector<std::string>& arguments) {
  const auto end = std::ranges::find(arguments, "--");
  return std::find(arguments.begin(), end, "--json") != end;
}

}  // namespace portcap::cli
