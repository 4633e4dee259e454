#include "portcap/tools/cli/options.h"

#include "portcap/tools/ping/command.h"
#include "portcap/tools/ping/protocol.h"

namespace portcap::cli {

void AddOptions(CLI::App& app, PingCommand& command) {
  constexpr std::uint32_t kMostRounds = 10'000'000;
  app.add_option("ADDR:PORT", command.endpoints, "The peer's addresses, or those to listen on")
      ->required()
      ->type_name("");
  CLI::Option* listen = app.add_flag("-l,--listen", command.listen, "Be the server");
  app.add_flag("--once", command.once, "Serve one client, then exit")->needs(listen);
  AddCount(app, "-c,--count", command.rounds, 1, kMostRounds, "Rounds (3)")->excludes(listen);
  AddCount(app, "-s,--size", command.size, 1, ping::kLargestPayload, "Bytes an operation (4096)")
      ->excludes(listen);
  AddText(app, "--from", "SRC", command.source, "The address to bind to")->excludes(listen);
  AddDuration(app, "--timeout", command.timeout, "For connecting, and each operation (10s)");
}

}  // namespace portcap::cli
