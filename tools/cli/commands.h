#pragma once

#include <optional>
#include <string>
#include <vector>

#include "portcap/base/clock.h"
#include "portcap/base/result.h"
#include "portcap/capabilities/verbs_access.h"
#include "portcap/tools/cli/console.h"

// One struct of arguments and one Run for each command. An error that Run returns has not been
// reported yet.
namespace portcap::cli {

struct Help {
  const char* name;
  const char* summary;
  const char* examples;
};

// Which host a reading command looks at: the live one, unless a file is named.
struct HostArguments {
  std::optional<std::string> sysroot;
  std::optional<std::string> snapshot;
  std::optional<std::string> fabric;
  std::optional<std::string> fabric_host;
  Duration device_timeout = kDeviceTimeout;
  VerbsMaker verbs = nullptr;
};

struct PortsCommand {
  HostArguments host;
  std::vector<std::string> names;
  bool verbose = false;
};

struct RouteCommand {
  HostArguments host;
  std::string destination;
  std::optional<std::string> source;
};

struct SnapshotCommand {
  HostArguments host;
  std::optional<std::string> output;
};

Result<Exit> Run(const PortsCommand& command, bool json);
Result<Exit> Run(const RouteCommand& command, bool json);
Result<Exit> Run(const SnapshotCommand& command, bool json);

}  // namespace portcap::cli
