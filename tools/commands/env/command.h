#pragma once

#include "portcap/tools/commands/env/library.h"
#include "portcap/tools/common/command.h"
#include "portcap/tools/common/version.h"

namespace portcap::cli {

struct EnvCommand {
  HostArguments host;
  env::Library library = env::Library::kNccl;
  std::optional<std::string> destination;
  std::vector<std::string> ports;
  std::optional<Version> library_version;
};

inline constexpr Help kEnvHelp{"env",
                               "Print this host's settings for NCCL, UCX, libfabric or perftest",
                               R"text(Examples:
  portcap env nccl
  portcap env ucx --to 192.0.2.7
  portcap env libfabric --port mlx5_1 --json
  eval "$(portcap env nccl)"
  eval "$(portcap env perftest --to 192.0.2.7)" && ib_write_bw $PERFTEST_ARGS 192.0.2.7

GID indexes differ between hosts and pods, so evaluate it on each, inside the job.)text"};

Result<Exit> Run(const EnvCommand& command, bool json);

}  // namespace portcap::cli
