#pragma once

#include "portcap/tools/commands/ping/choices.h"
#include "portcap/tools/common/command.h"

namespace portcap::cli {

struct PingCommand {
  std::vector<std::string> endpoints;
  bool listen = false;
  bool once = false;
  std::optional<std::string> source;
  std::optional<std::uint32_t> rounds;
  std::optional<std::uint32_t> size;
  std::optional<Duration> timeout;

  bool manual = false;
  bool sweep = false;
  ping::Choices own;   // But for the size.
  ping::Choices peer;  // What a client asks of the server.
};

inline constexpr Help kPingHelp{"ping", "Connect, then verify SEND, RDMA WRITE and RDMA READ",
                                R"(Examples:
  portcap ping --listen :7471                  serve on every port, through rdma_cm
  portcap ping 192.0.2.7:7471 -c 100
  portcap ping [2001:db8::7]:7471 node7:7471   use the first address that connects

  portcap ping --listen :7471 --manual         serve queue pairs that are wired by hand
  portcap ping node7:7471 --manual -d mlx5_0 -x 3 --tos 106
  portcap ping node7:7471 --sweep              try every port here with every port there

A server with --manual admits clients that share its user's home directory. Give any other client
the PORTCAP_PING_TOKEN that the server prints, or set that variable at both ends.)"};

Result<Exit> Run(const PingCommand& command, bool json);

}  // namespace portcap::cli
