#pragma once

#include "portcap/tools/common/command.h"

namespace portcap::cli {

struct SnapshotCommand {
  HostArguments host;
  std::optional<std::string> output;
};

inline constexpr Help kSnapshotHelp{"snapshot", "Save the ports, addresses and routes as JSON",
                                    R"(Examples:
  portcap snapshot -o node7.json
  portcap snapshot --fabric cluster.toml --host node7
  ssh node7 portcap snapshot | portcap route 192.0.2.9 --snapshot -)"};

Result<Exit> Run(const SnapshotCommand& command, bool json);

}  // namespace portcap::cli
