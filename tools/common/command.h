#pragma once

#include <optional>
#include <string>
#include <vector>

#include "portcap/base/clock.h"
#include "portcap/base/result.h"
#include "portcap/capabilities/linux/verbs_access.h"
#include "portcap/tools/common/console.h"

// Each folder under tools/commands has a command.h with a struct of arguments, a Help, and a
// `Result<Exit> Run(const Arguments&, bool json)`. The caller reports the error that Run returns.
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

}  // namespace portcap::cli
