#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "portcap/base/clock.h"
#include "portcap/tools/common/command.h"
#include "portcap/tools/common/verdict_options.h"

namespace portcap::cli {

struct SimCommand {
  std::optional<std::string> fabric;
  std::optional<std::string> host;
  std::optional<std::string> capture;
  std::optional<std::string> roce;
  std::optional<std::string> iwarp;
  bool no_mpa_crc = false;
  bool shared_network = false;
  std::vector<std::string> no_check;
  bool jitter = false;
  std::optional<std::uint64_t> seed;
  std::optional<std::string> memlock;
  VerdictOptions verdict;

  std::vector<std::string> command;
  std::optional<std::string> server;
  std::optional<std::string> client;
  std::optional<Duration> timeout;
};

struct SimExecCommand {
  std::string host;
  std::vector<std::string> command;
};

struct SimControlCommand {
  enum class Action { kPortDown, kPortUp, kRemove, kRestore, kFailOver, kSilence, kResume, kLoss };

  Action action = Action::kPortDown;
  std::string target;
  std::optional<std::string> host;

  // For kLoss.
  std::optional<double> chance;
  std::optional<std::string> from;
  std::optional<std::uint32_t> larger_than;
};

constexpr auto NamesOf(SimControlCommand::Action) {
  using enum SimControlCommand::Action;
  return std::to_array<Named<SimControlCommand::Action>>({{kPortDown, "port-down"},
                                                          {kPortUp, "port-up"},
                                                          {kRemove, "remove"},
                                                          {kRestore, "restore"},
                                                          {kFailOver, "fail-over"},
                                                          {kSilence, "silence"},
                                                          {kResume, "resume"},
                                                          {kLoss, "loss"}});
}

// "0.25" or "25%": from 0 to 1.
std::optional<double> ParseChance(std::string_view text);

// The Exit may be any status, since it is the user's program's.
inline constexpr Help kSimHelp{"sim", "Run unmodified RDMA programs on a software fabric",
                               R"(Examples:
  portcap sim -- ibv_devinfo
  portcap sim --require-attach -- ./my_tests
  portcap sim --server 'rping -s -C 3' --client 'rping -c -C 3 -v -a $PORTCAP_SERVER_ADDRESS_ROCE'
  portcap sim --fabric cluster.toml --host node7 -- portcap ports
  portcap sim --fabric roce:4 -- mpirun --host n1,n2,n3,n4 ./my_program
  portcap sim --roce eth0 -- rping -c -a 198.51.100.7     on the real network

Each host has its own name, network and sysfs, and nothing reaches the machine's network.
PORTCAP_HOST picks each process's host. The server runs on the first host and the client on the
second; their addresses are in PORTCAP_SERVER_ADDRESS and PORTCAP_CLIENT_ADDRESS, and in the same
names with _INFINIBAND, _ROCE or _IWARP added. The exit status is the command's. A pair passes
only if both sides end well and RDMA traffic passed between them; a server that runs until it is
stopped needs --daemon. A run also fails if a program makes a mistake that can corrupt data,
such as changing a buffer before it has been sent.)"};

inline constexpr Help kSimControlHelp{"ctl", "Cause a fault, from within a run",
                                      R"(Examples:
  portcap sim ctl port-down mixed0/2 --host b     and: port-up
  portcap sim ctl remove iwarp0                   and: restore
  portcap sim ctl silence b                       and: resume
  portcap sim ctl loss roce 5% --from a           one way
  portcap sim ctl loss roce 1 --larger-than 512   an MTU black hole)"};

inline constexpr Help kSimExecHelp{"exec", "Run a command on a host, from within a run",
                                   R"(Examples:
  portcap sim exec b ibstat
  portcap sim exec b bash -c 'hostname; ip addr'

The command, and all that it starts, stay on that host whatever PORTCAP_HOST they are given.)"};

// Reports it, and gives the status with which a shell would exit.
int FailToStart(const Error& error, bool json);

Result<Exit> Run(const SimExecCommand& command, bool json);
Result<Exit> Run(const SimCommand& command, bool json);
Result<Exit> Run(const SimControlCommand& command, bool json);

}  // namespace portcap::cli
