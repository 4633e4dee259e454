// The options of the commands that only read. They share a file because CLI11 is slow to compile.

#include <algorithm>

#include "portcap/tools/commands/compare/command.h"
#include "portcap/tools/commands/decode/command.h"
#include "portcap/tools/commands/doctor/command.h"
#include "portcap/tools/commands/env/command.h"
#include "portcap/tools/commands/metrics/command.h"
#include "portcap/tools/commands/ports/command.h"
#include "portcap/tools/commands/route/command.h"
#include "portcap/tools/commands/snapshot/command.h"
#include "portcap/tools/commands/topo/command.h"
#include "portcap/tools/commands/watch/command.h"
#include "portcap/tools/common/words.h"
#include "portcap/tools/program/help.h"
#include "portcap/tools/program/options.h"
#include "portcap/tools/program/parser.h"
#include "portcap/tools/program/program.h"

namespace portcap::cli {
namespace {

void AddHostOptions(CLI::App& app, HostArguments& host) {
  CLI::Option* sysroot =
      AddText(app, "--sysroot", "DIR", host.sysroot, "Read the captured tree DIR/sys");
  CLI::Option* snapshot =
      AddText(app, "--snapshot", "FILE", host.snapshot, "Read a snapshot; - is standard input")
          ->excludes(sysroot);
  CLI::Option* fabric =
      AddText(app, "--fabric", "FILE", host.fabric, "Read a host of a fabric file, or of builtin")
          ->excludes(sysroot, snapshot);
  AddText(app, "--host", "NAME", host.fabric_host, "That host ($PORTCAP_HOST, or the first)")
      ->needs(fabric);
  AddDuration(app, "--timeout", host.device_timeout, "Give up on a device after this (5s)");
}

void AddOptions(CLI::App& app, PortsCommand& command) {
  app.add_option("DEV[/PORT]", command.names, "Only this device, port or netdev")->type_name("");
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

// Each word is a type, or the first half of some: "gid" is gid_added and gid_removed.
std::optional<std::vector<PortEventType>> ParseTypes(const std::string& text) {
  std::vector<PortEventType> types;
  for (const std::string_view piece : Split(text, ',')) {
    std::string word = Lower(Trim(piece));
    std::ranges::replace(word, '-', '_');
    const std::size_t before = types.size();
    for (const auto& [type, name] : NamesOf(PortEventType{})) {
      if (name == word || name.starts_with(word + "_")) types.push_back(type);
    }
    if (types.size() == before) return std::nullopt;
  }
  return types.empty() ? std::nullopt : std::optional(types);
}

std::optional<WatchCommand::Goal> ParseGoal(const std::string& text) {
  const std::string word = Lower(text);
  if (word == "active" || word == "up") return WatchCommand::Goal::kActive;
  if (word == "down") return WatchCommand::Goal::kDown;
  return std::nullopt;
}

void AddExpectations(CLI::App& app, ExpectationArguments& expected) {
  const auto add = [&](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const std::optional<doctor::Expectation> parsed = doctor::Expectation::Parse(text);
      if (!parsed) {
        throw CLI::ValidationError("--expect",
                                   fmt::format("\"{}\" is not like compute=8@400, with compute, "
                                               "storage, front_end, switch_management or all",
                                               text));
      }
      expected.ports.push_back(*parsed);
    }
  };
  app.add_option_function<std::vector<std::string>>("--expect", add,
                                                    "Fewer such active ports are an error")
      ->type_name("ROLE=N[@GBPS]")
      ->delimiter(',')
      ->allow_extra_args(false);
  AddCount(app, "--expect-ports", expected.compute_ports, 0, 1 << 16,
           "The same as --expect compute=N");
  AddText(app, "--like", "FILE", expected.reference,
          "Expect what this snapshot of a good host has");
}

void AddOptions(CLI::App& app, TopoCommand& command) { AddHostOptions(app, command.host); }

void AddOptions(CLI::App& app, MetricsCommand& command) {
  AddText(app, "-o,--output", "FILE", command.output, "Write this file, whole or not at all");
  AddExpectations(app, command.expected);
  AddHostOptions(app, command.host);
}

void AddOptions(CLI::App& app, DoctorCommand& command) {
  constexpr std::uint32_t kMaxPid = 1 << 22;
  CLI::Option* destination =
      AddText(app, "DEST", "", command.destination, "Also check the path to this address or name");
  AddText(app, "--from", "SRC", command.source, "The address to bind to")->needs(destination);
  AddExpectations(app, command.expected);
  CLI::Option* pid = AddCount(app, "--pid", command.pid, 1, kMaxPid,
                              "Judge by this process's variables, limits and namespace")
                         ->type_name("PID");
  CLI::Option* sample = AddDuration(app, "--sample", command.sample,
                                    "Report the error counters that rise in this time");
  const auto file = [](const std::string& text) {
    return text.empty() || text == "-" ? std::nullopt : std::optional(text);
  };
  AddParsed(app, "--save", "FILE", command.save, file, "a file's name",
            "Also write all that was read, as a snapshot");
  AddHostOptions(app, command.host);
  pid->excludes("--sysroot", "--snapshot", "--fabric");
  sample->excludes("--snapshot", "--fabric");
}

void AddOptions(CLI::App& app, EnvCommand& command) {
  const auto parse = [](const std::string& text) { return FromName<env::Library>(Lower(text)); };
  AddParsed(app, "LIBRARY", "nccl|ucx|libfabric|perftest", command.library, parse,
            "nccl, ucx, libfabric or perftest", "Whose settings")
      ->required();
  AddText(app, "--to", "DEST", command.destination, "Use the ports and GIDs that reach this peer");
  AddList(app, "--port", "DEV", command.ports, "Use only these devices, ports or netdevs");
  AddParsed(app, "--library-version", "X.Y", command.library_version, Version::Parse,
            "a version such as 2.21", "Suit this release, not the installed one");
  AddHostOptions(app, command.host);
}

void AddOptions(CLI::App& app, DecodeCommand& command) {
  app.add_option("TEXT", command.words, "A code, log lines or a file (standard input)")
      ->type_name("");
  // A status such as -ENODEV looks like an option.
  app.allow_extras()->parse_complete_callback([&] {
    for (const std::string& extra : app.remaining()) {
      if (extra != "--" && !extra.starts_with("-E")) throw CLI::ExtrasError({extra});
      command.words.push_back(extra);
    }
  });
  const auto parse = [](const std::string& text) {
    return FromName<decode::Transport>(Lower(text) == "ib" ? "infiniband" : Lower(text));
  };
  AddParsed(app, "--transport", "infiniband|roce|iwarp", command.transport, parse,
            "infiniband, roce or iwarp", "Give only the causes for this one");
}

void AddOptions(CLI::App& app, WatchCommand& command) {
  constexpr std::uint32_t kMaxEvents = 1'000'000'000;
  app.add_option("DEV[/PORT]", command.names,
                 "Only these devices, ports or netdevs, present or not")
      ->type_name("");
  AddParsed(app, "--events", "port,device,gid,pkey,lid", command.types, ParseTypes,
            "a list of port, device, gid, pkey or lid, or of events such as port_down",
            "Only these groups, or single events");
  AddText(app, "--exec", "CMD", command.exec, "Run this with sh at each event");
  CLI::Option* until =
      AddParsed(app, "--until", "active|down", command.until, ParseGoal, "active or down",
                "Exit once all that is named is active, or down");
  AddCount(app, "-c,--count", command.count, 1, kMaxEvents, "Exit after this many events")
      ->excludes(until);
  AddDuration(app, "--timeout", command.timeout,
              "Stop after this; 1 if --until or --count is unmet");
}

void AddOptions(CLI::App& app, CompareCommand& command) {
  app.add_option("FILE", command.paths, "Snapshots, or directories of them; - is standard input")
      ->required()
      ->type_name("");
  CLI::Option* hosts =
      AddText(app, "--hosts", "LIST", command.hosts, "Name those of these that sent nothing");
  AddText(app, "--hosts-file", "FILE", command.hosts_file, "The same, from a file")
      ->excludes(hosts);
}

}  // namespace

void AddReadingCommands(Parser& parser, VerbsMaker for_one_reading, VerbsMaker for_watching) {
  const HostArguments host{.verbs = for_one_reading};
  parser.Add(kPortsHelp, PortsCommand{host}, AddOptions);
  parser.Add(kRouteHelp, RouteCommand{host}, AddOptions);
  parser.Add(kDoctorHelp, DoctorCommand{host}, AddOptions);
  parser.Add(kEnvHelp, EnvCommand{host}, AddOptions);
  parser.Add(kTopoHelp, TopoCommand{host}, AddOptions);
  parser.Add(kMetricsHelp, MetricsCommand{host}, AddOptions);
  parser.Add(kDecodeHelp, DecodeCommand{}, AddOptions);
  parser.Add(kWatchHelp, WatchCommand{for_watching}, AddOptions);
  parser.Add(kSnapshotHelp, SnapshotCommand{host}, AddOptions);
  parser.Add(kCompareHelp, CompareCommand{}, AddOptions);
}

}  // namespace portcap::cli
