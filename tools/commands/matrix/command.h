#pragma once

#include <optional>
#include <string>
#include <vector>

#include "portcap/tools/commands/matrix/plan.h"
#include "portcap/tools/common/command.h"
#include "portcap/tools/common/verdict_options.h"
#include "portcap/tools/lab/guest.h"

namespace portcap::cli {

struct MatrixCommand {
  enum class Action { kRun, kList, kPrepare, kShell };

  Action action = Action::kRun;
  matrix::Selection selection;
  bool here = false;

  std::vector<std::string> command;
  std::optional<std::string> server;
  std::optional<std::string> client;

  std::optional<std::string> kernel_image;
  std::optional<std::string> kernel_modules;
  bool bisect = false;
  std::optional<std::string> cache;
  lab::GuestOptions guest;
  std::optional<std::uint32_t> jobs;
  std::optional<Duration> timeout;
  VerdictOptions verdict;

  std::optional<std::string> output;
  std::optional<std::string> junit;
  std::optional<std::string> html;
  std::optional<std::string> differences;
  std::optional<std::string> baseline;
  std::optional<std::string> artifacts;
};

constexpr auto NamesOf(MatrixCommand::Action) {
  using enum MatrixCommand::Action;
  return std::to_array<Named<MatrixCommand::Action>>(
      {{kRun, "run"}, {kList, "list"}, {kPrepare, "prepare"}, {kShell, "shell"}});
}

// These two are how portcap runs itself inside a cell. Help does not show them.
struct LabAgentCommand {};

struct LabRoleCommand {
  std::string scenario;
  std::string role;
};

inline constexpr Help kMatrixHelp{
    "matrix", "Run built-in scenarios, or your program, on real kernels in guests",
    R"(Examples:
  portcap matrix --html report.html            every built-in scenario
  portcap matrix --kernel 6.12 --device siw --scenario connect,reject
  portcap matrix -- ./my_test                  your program, on rxe and on siw
  portcap matrix --server 'rping -s -C 3 -a $PORTCAP_SERVER_ADDRESS' \
                 --client 'rping -c -C 3 -a $PORTCAP_SERVER_ADDRESS'
  portcap matrix shell --device mixed          look around in a guest

Your program finds its cell in PORTCAP_DEVICE, PORTCAP_PORT, PORTCAP_GID_INDEX, PORTCAP_NETDEV,
PORTCAP_ADDRESS, PORTCAP_SERVER_ADDRESS, PORTCAP_CLIENT_ADDRESS and PORTCAP_SERVICE (a free port).)"};

Result<Exit> Run(const MatrixCommand& command, bool json);
Result<Exit> Run(const LabAgentCommand& command, bool json);
Result<Exit> Run(const LabRoleCommand& command, bool json);

}  // namespace portcap::cli
