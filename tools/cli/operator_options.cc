// The options of the operator's commands. They share a file because CLI11 is slow to compile.

#include <algorithm>

#include "portcap/tools/cli/options.h"
#include "portcap/tools/cli/words.h"
#include "portcap/tools/compare/command.h"
#include "portcap/tools/decode/command.h"
#include "portcap/tools/doctor/command.h"
#include "portcap/tools/env/command.h"
#include "portcap/tools/ping/command.h"
#include "portcap/tools/ping/protocol.h"
#include "portcap/tools/watch/command.h"

namespace portcap::cli {
namespace {

// Decimal, or hexadecimal after "0x".
template <typename T>
CLI::Option* AddNumber(CLI::App& app, const std::string& names, std::optional<T>& target, int most,
                       const std::string& help) {
  const auto parse = [=](const std::string& text) {
    const std::optional<T> number = ParseNumber<T>(text);
    return number >= 0 && number <= most ? number : std::nullopt;
  };
  return AddParsed(app, names, "N", target, parse, fmt::format("a whole number from 0 to {}", most),
                   help);
}

CLI::Option* AddDevices(CLI::App& app, const std::string& names, std::vector<std::string>& target,
                        const std::string& help) {
  return AddList(app, names, target, help)->type_name("DEV");
}

void AddManualOptions(CLI::App& app, PingCommand& command, CLI::Option* listen, CLI::Option* from) {
  const auto parse_pkey = [](const std::string& text) {
    const std::optional<Pkey> pkey = Pkey::Parse(text);
    return pkey && pkey->partition() != 0 ? pkey : std::nullopt;
  };
  const auto parse_mtu = [](const std::string& text) {
    const std::optional<int> mtu = ParseDigits<int>(text, 10);
    return mtu && ping::IsPathMtu(*mtu) ? mtu : std::nullopt;
  };
  ping::Choices& own = command.own;
  app.option_defaults()->group("Wiring by hand");
  app.add_flag("-m,--manual", command.manual, "Exchange details over TCP, without rdma_cm")
      ->excludes(from);
  app.add_flag("--sweep", command.sweep, "The same, for every pair of ports")->excludes(from);
  AddDevices(app, "-d,--device", own.devices, "Devices, ports or netdevs, with commas between");
  AddNumber(app, "-x,--gid-index", own.gid_index, ping::kLargestGidIndex,
            "The GID (one that routes to the peer)");
  CLI::Option* pkey = AddParsed(app, "--pkey", "HEX", own.pkey, parse_pkey, "a pkey such as 0x8001",
                                "The partition (the first that both ends can use)");
  AddNumber(app, "--pkey-index", own.pkey_index, UINT16_MAX, "The same, by its slot")
      ->excludes(pkey);
  AddNumber(app, "--tos,--tclass", own.tos, UINT8_MAX, "The traffic class: 4 x DSCP + ECN (0)");
  AddNumber(app, "--sl", own.service_level, ping::kLargestServiceLevel, "The service level (0)");
  AddParsed(app, "--mtu", "N", own.mtu, parse_mtu, "256, 512, 1024, 2048 or 4096",
            "The path MTU (the smaller of the two ports')");
  AddDevices(app, "--peer-device", command.peer.devices, "The server's --device")->excludes(listen);
  AddNumber(app, "--peer-gid-index", command.peer.gid_index, ping::kLargestGidIndex,
            "The server's --gid-index")
      ->excludes(listen);
  app.option_defaults()->group("Options");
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

}  // namespace

void AddOptions(CLI::App& app, DoctorCommand& command) {
  constexpr std::uint32_t kLargestPid = 1 << 22;
  CLI::Option* destination =
      AddText(app, "DEST", "", command.destination, "Also check the path to this address or name");
  AddText(app, "--from", "SRC", command.source, "The address to bind to")->needs(destination);
  AddCount(app, "--expect-ports", command.expected_ports, 0, 1 << 16,
           "Fewer active ports are an error");
  CLI::Option* pid = AddCount(app, "--pid", command.pid, 1, kLargestPid,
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

void AddOptions(CLI::App& app, PingCommand& command) {
  constexpr std::uint32_t kMostRounds = 10'000'000;
  app.add_option("ADDR:PORT", command.endpoints, "The peer's addresses, or those to listen on")
      ->required()
      ->type_name("");
  CLI::Option* listen = app.add_flag("-l,--listen", command.listen, "Be the server");
  app.add_flag("--once", command.once, "Serve one client, then exit")->needs(listen);
  AddCount(app, "-c,--count", command.rounds, 1, kMostRounds, "Rounds (3)")->excludes(listen);
  AddCount(app, "-s,--size", command.size, 1, ping::kLargestPayload, "Bytes an operation (4096)");
  CLI::Option* from =
      AddText(app, "--from", "SRC", command.source, "The address to bind to")->excludes(listen);
  AddDuration(app, "--timeout", command.timeout, "For connecting, and each operation (10s)");
  AddManualOptions(app, command, listen, from);
}

void AddOptions(CLI::App& app, EnvCommand& command) {
  const std::string libraries = "nccl, ucx, libfabric or perftest";
  const auto parse = [](const std::string& text) { return FromName<env::Library>(Lower(text)); };
  AddParsed(app, "LIBRARY", "", command.library, parse, libraries, libraries)->required();
  AddText(app, "--to", "DEST", command.destination, "Use the ports and GIDs that reach this peer");
  AddList(app, "--port", command.ports, "Use only these devices, ports or netdevs");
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
  AddParsed(app, "--transport", "NAME", command.transport, parse, "infiniband, roce or iwarp",
            "Give only the causes for infiniband, roce or iwarp");
}

void AddOptions(CLI::App& app, WatchCommand& command) {
  constexpr std::uint32_t kMostEvents = 1'000'000'000;
  app.add_option("DEV[/PORT]", command.names,
                 "Only these devices, ports or netdevs, present or not")
      ->type_name("");
  AddParsed(app, "--events", "LIST", command.types, ParseTypes,
            "a list of port, device, gid, pkey or lid, or of events such as port_down",
            "Only these: port, device, gid, pkey, lid, or single events");
  AddText(app, "--exec", "CMD", command.exec, "Run this with sh at each event");
  CLI::Option* until =
      AddParsed(app, "--until", "STATE", command.until, ParseGoal, "active or down",
                "Exit once all that is named is active, or down");
  AddCount(app, "-c,--count", command.count, 1, kMostEvents, "Exit after this many events")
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

}  // namespace portcap::cli
