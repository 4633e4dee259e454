// The options of the commands that connect, simulate or run programs.

#include "portcap/tools/commands/demo/command.h"
#include "portcap/tools/commands/matrix/command.h"
#include "portcap/tools/commands/ping/command.h"
#include "portcap/tools/commands/ping/protocol.h"
#include "portcap/tools/commands/sim/command.h"
#include "portcap/tools/program/help.h"
#include "portcap/tools/program/options.h"
#include "portcap/tools/program/parser.h"
#include "portcap/tools/program/program.h"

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
  AddList(app, "-d,--device", "DEV", own.devices, "Devices, ports or netdevs, with commas between");
  AddNumber(app, "-x,--gid-index", own.gid_index, ping::kMaxGidIndex,
            "The GID (one that routes to the peer)");
  CLI::Option* pkey = AddParsed(app, "--pkey", "HEX", own.pkey, parse_pkey, "a pkey such as 0x8001",
                                "The partition (the first that both ends can use)");
  AddNumber(app, "--pkey-index", own.pkey_index, UINT16_MAX, "The same, by its slot")
      ->excludes(pkey);
  AddNumber(app, "--tos,--tclass", own.tos, UINT8_MAX, "The traffic class: 4 x DSCP + ECN (0)");
  AddNumber(app, "--sl", own.service_level, ping::kMaxServiceLevel, "The service level (0)");
  AddParsed(app, "--mtu", "N", own.mtu, parse_mtu, "256, 512, 1024, 2048 or 4096",
            "The path MTU (the smaller of the two ports')");
  AddList(app, "--peer-device", "DEV", command.peer.devices, "The server's --device")
      ->excludes(listen);
  AddNumber(app, "--peer-gid-index", command.peer.gid_index, ping::kMaxGidIndex,
            "The server's --gid-index")
      ->excludes(listen);
  app.option_defaults()->group("Options");
}

void AddOptions(CLI::App& app, PingCommand& command) {
  constexpr std::uint32_t kMaxRounds = 10'000'000;
  app.add_option("ADDRESS", command.endpoints, "The peer's addresses, or those to listen on")
      ->required()
      ->type_name("ADDR:PORT");
  CLI::Option* listen = app.add_flag("-l,--listen", command.listen, "Be the server");
  app.add_flag("--once", command.once, "Serve one client, then exit")->needs(listen);
  AddCount(app, "-c,--count", command.rounds, 1, kMaxRounds, "Rounds (3)")->excludes(listen);
  AddCount(app, "-s,--size", command.size, 1, ping::kMaxPayloadSize, "Bytes an operation (4096)");
  CLI::Option* from =
      AddText(app, "--from", "SRC", command.source, "The address to bind to")->excludes(listen);
  AddDuration(app, "--timeout", command.timeout, "For connecting, and each operation (10s)");
  AddManualOptions(app, command, listen, from);
}

// Gives --server.
template <typename T>
CLI::Option* AddPairOptions(CLI::App& app, T& command) {
  CLI::Option* server =
      AddText(app, "--server", "CMD", command.server, "Your shell command; it starts first");
  CLI::Option* client =
      AddText(app, "--client", "CMD", command.client, "Starts once the server listens");
  client->needs(server);
  VerdictOptions& verdict = command.verdict;
  app.add_flag("--daemon", verdict.daemon, "The server runs until it is sent SIGTERM")
      ->needs(server);
  AddDuration(app, "--server-timeout", verdict.server_timeout, "For the server to end (20s)")
      ->needs(server);
  return server->needs(client);
}

void AddRunOptions(CLI::App& app, VerdictOptions& verdict) {
  app.add_flag("--require-attach", verdict.require_attach,
               "Fail unless a connection or a packet crossed");
  AddDuration(app, "--run-timeout", verdict.run_timeout, "For the whole run (no limit)");
}

void AddOptions(CLI::App& app, SimCommand& command) {
  CLI::Option* fabric = AddText(app, "--fabric", "FILE", command.fabric,
                                "A fabric file, or a cluster like roce:16x2 (builtin)");
  CLI::Option* host =
      AddText(app, "--host", "NAME", command.host, "Where CMD runs ($PORTCAP_HOST, or the first)");
  CLI::Option* shared = app.add_flag("--shared-network", command.shared_network,
                                     "Let programs reach the machine's network and services");
  AddText(app, "--roce", "INTERFACE", command.roce,
          "Be this machine, with a real RoCE v2 port there")
      ->excludes(fabric, host, shared);
  CLI::Option* iwarp =
      AddText(app, "--iwarp", "INTERFACE", command.iwarp, "The same, with a real iWARP port")
          ->excludes(fabric, host, shared);
  app.add_flag("--no-mpa-crc", command.no_mpa_crc, "Do not ask iWARP peers for CRCs")->needs(iwarp);
  AddText(app, "--capture", "PCAP", command.capture, "Write every packet, for Wireshark");
  AddList(app, "--no-check",
          "all,buffer-reuse,early-destroy,early-deregistration,stale-registration,cq-overrun",
          command.no_check, "Do not look for these mistakes");
  CLI::Option* jitter =
      app.add_flag("--jitter", command.jitter, "Vary timing and completion order");
  AddParsed(app, "--seed", "N", command.seed, ParseNumber<std::uint64_t>, "a whole number",
            "For --jitter (a new one each time)")
      ->needs(jitter);
  AddText(app, "--memlock", "SIZE", command.memlock, "What each process may register (unlimited)");
  AddRunOptions(app, command.verdict);
  CLI::Option* server = AddPairOptions(app, command)->excludes(host);
  AddDuration(app, "--timeout", command.timeout, "For the server to listen (30s)")->needs(server);
}

void AddOptions(CLI::App& app, SimExecCommand& command) {
  app.add_option("HOST", command.host, "A host of the run")->required()->type_name("");
  app.add_option("CMD", "The program and its arguments")->type_name("");
}

void AddOptions(CLI::App& app, SimControlCommand& command) {
  const std::string actions =
      "port-down, port-up, remove, restore, fail-over, silence, resume or loss";
  AddParsed(app, "ACTION", "port-down|port-up|remove|restore|fail-over|silence|resume|loss",
            command.action, FromName<SimControlCommand::Action>, actions, "The fault, or its end")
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
  CLI::Option* kernel =
      AddList(app, "--kernel", "6.1,6.12,newest", selection.kernels, "Debian's kernels (6.1,6.12)");
  CLI::Option* image =
      AddText(app, "--kernel-image", "FILE", command.kernel_image, "Your own kernel");
  CLI::Option* modules = AddText(app, "--kernel-modules", "DIR", command.kernel_modules,
                                 "Its lib/modules/RELEASE, or its build folder");
  image->needs(modules);
  modules->needs(image);
  app.add_flag("--bisect", command.bisect,
               "Exit as `git bisect run` wants: 125 if your kernel cannot be tested")
      ->needs(image);
  AddList(app, "--device", "rxe,siw,mixed,sim,none", selection.devices,
          "Or single columns, such as mixed-ib1");
  AddList(app, "--topology", "one-host,two-guests,sim-server,sim-client", selection.topologies,
          "Where the two sides run");
  AddList(app, "--family", "ipv4,ipv6", selection.families, "Of the addresses");
  AddList(app, "--scenario", "LIST", selection.scenarios, "Names from `portcap matrix list`");
  AddParsed(app, "--shard", "I/N", selection.shard, matrix::Shard::Parse, "a share such as 1/4",
            "Run the I-th of N shares");
  app.add_flag("--here", command.here, "Use this host's ports, and change nothing")
      ->excludes(kernel, image);
  AddPairOptions(app, command);
}

void AddOptions(CLI::App& app, MatrixCommand& command) {
  AddParsed(app, "ACTION", "run|list|prepare|shell", command.action,
            FromName<MatrixCommand::Action>,
            "run, list, prepare or shell; put -- before a command of your own",
            "What to do with the cells (run)");
  AddSelectionOptions(app, command);

  app.option_defaults()->group("Running");
  lab::GuestOptions& guest = command.guest;
  AddCount(app, "-j,--jobs", command.jobs, 1, 256, "Cells at a time (one a core, at most 8)");
  AddDuration(app, "--timeout", command.timeout, "For each cell (60s)");
  AddRunOptions(app, command.verdict);
  AddDuration(app, "--boot-timeout", guest.boot_timeout, "For each guest (2m)");
  AddCount(app, "--memory", guest.memory_mib, 256, 1 << 20, "MiB for each guest (1024)");
  AddCount(app, "--cpus", guest.cpus, 1, 64, "For each guest (1)");
  AddParsed(app, "--accel", "tcg|icount|kvm", guest.accelerator, FromName<lab::Accelerator>,
            "tcg, icount or kvm",
            "Emulate the guests, with clocks that count instructions if icount, or use KVM (tcg)");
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

void AddOptions(CLI::App& app, LabRoleCommand& command) {
  app.add_option("scenario", command.scenario)->required();
  app.add_option("role", command.role)->required();
}

}  // namespace

void AddRunningCommands(Parser& parser) {
  parser.Add(kPingHelp, PingCommand{}, AddOptions);
  parser.Add(kDemoHelp, DemoCommand{});
  CLI::App& sim = parser.Add(kSimHelp, SimCommand{}, AddOptions);
  parser.Add(kSimExecHelp, SimExecCommand{}, AddOptions, &sim);
  parser.Add(kSimControlHelp, SimControlCommand{}, AddOptions, &sim);
  parser.Add(kMatrixHelp, MatrixCommand{}, AddOptions);
  parser.Add({"lab-agent", "", ""}, LabAgentCommand{}).group("");
  parser.Add({"lab-role", "", ""}, LabRoleCommand{}, AddOptions).group("");
}

}  // namespace portcap::cli
