#include "portcap/tools/cli/options.h"

#include "portcap/tools/cli/words.h"
#include "portcap/tools/env/command.h"

namespace portcap::cli {

void AddOptions(CLI::App& app, EnvCommand& command) {
  const std::string libraries = "nccl, ucx, libfabric or perftest";
  const auto parse = [](const std::string& text) { return FromName<env::Library>(Lower(text)); };
  AddParsed(app, "LIBRARY", "", command.library, parse, libraries, libraries)->required();
  AddText(app, "--to", "DEST", command.destination, "Use the ports and GIDs that reach this peer");
  app.add_option("--port", command.ports, "Use only these devices, ports or netdevs")
      ->type_name("LIST")
      ->delimiter(',')
      ->allow_extra_args(false);
  AddHostOptions(app, command.host);
}

}  // namespace portcap::cli
