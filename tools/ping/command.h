#pragma once

#include "portcap/tools/cli/commands.h"

namespace portcap::cli {

struct PingCommand {
  std::vector<std::string> endpoints;
  bool listen = false;
  bool once = false;
  std::optional<std::string> source;
  std::optional<std::uint32_t> rounds;
  std::optional<std::uint32_t> size;
  std::optional<Duration> timeout;
};

inline constexpr Help kPingHelp{"ping", "Connect, then verify SEND, RDMA WRITE and RDMA READ",
                                R"(Examples:
  portcap ping --listen :7471                  serve on every port
  portcap ping 192.0.2.7:7471 -c 100
  portcap ping [2001:db8::7]:7471 node7:7471   use the first address that connects)"};

void AddOptions(CLI::App& app, PingCommand& command);
Result<Exit> Run(const PingCommand& command, bool json);

}  // namespace portcap::cli
