#pragma once

#include "portcap/tools/common/command.h"

namespace portcap::cli {

struct RouteCommand {
  HostArguments host;
  std::string destination;
  std::optional<std::string> source;
};

inline constexpr Help kRouteHelp{
    "route", "Say which port, GID and pkey reach an address, and why not the others",
    R"(It sends nothing. Examples:
  portcap route 192.0.2.7
  portcap route 192.0.2.7 --from 192.0.2.12
  portcap route fe80::2%eth2
  portcap route ib:fe80::2:c903:f9:bfa1%0x8001
  portcap route 192.0.2.7 --snapshot node7.json
  portcap route 192.0.2.130 --fabric builtin --host a)"};

Result<Exit> Run(const RouteCommand& command, bool json);

}  // namespace portcap::cli
