#include "portcap/tools/cli/options.h"

#include "portcap/tools/ping/command.h"
#include "portcap/tools/ping/protocol.h"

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
  return app.add_option(names, target, help)
      ->type_name("DEV")
      ->delimiter(',')
      ->allow_extra_args(false);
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

}  // namespace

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

}  // namespace portcap::cli
