#pragma once

#include "portcap/tools/common/command.h"

namespace portcap::cli {

struct PortsCommand {
  HostArguments host;
  std::vector<std::string> names;
  bool verbose = false;
};

inline constexpr Help kPortsHelp{"ports", "List the ports and what each can do (the default)",
                                 R"(Examples:
  portcap ports -v
  portcap ports mlx5_0/1 --json
  portcap ports --sysroot ./sosreport
  portcap ports --snapshot node7.json
  portcap ports --fabric builtin --host b)"};

Result<Exit> Run(const PortsCommand& command, bool json);

}  // namespace portcap::cli
