#pragma once

#include "portcap/tools/common/command.h"

namespace portcap::cli {

struct TopoCommand {
  HostArguments host;
};

inline constexpr Help kTopoHelp{"topo", "Show each port's role, and which port each GPU should use",
                                R"(Examples:
  portcap topo
  portcap topo --snapshot node7.json --json)"};

Result<Exit> Run(const TopoCommand& command, bool json);

}  // namespace portcap::cli
