// `portcap sim exec`

#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "portcap/addr/simulated.h"
#include "portcap/tools/commands/sim/bypass.h"
#include "portcap/tools/commands/sim/command.h"
#include "portcap/tools/commands/sim/sim_run.h"

namespace portcap::cli {
namespace {

using fabric::host::Networking;

Networking NetworkingOf(const fabric::host::Directory& run) {
  for (const Networking networking : {Networking::kShared, Networking::kReal}) {
    if (access(run.Library(networking).c_str(), F_OK) == 0) return networking;
  }
  return Networking::kIsolated;
}

}  // namespace

Result<Exit> Run(const SimExecCommand& command, bool json) {
  if (command.command.empty()) {
    return Error{ErrorCode::kInvalidArgument, "no command follows the host",
                 "see portcap sim exec --help"};
  }
  const fabric::host::Directory run = PORTCAP_TRY(sim::OwnRun());
  const fabric::host::Granted host =
      PORTCAP_TRY(Ask(run, fabric::host::Request::Kind::kNamespaces, command.host));
  const Networking networking = NetworkingOf(run);
  if (networking == Networking::kShared) PORTCAP_TRY(sim::CheckLoadsLibrary(command.command));
  if (const int os_error = host.namespaces ? host.namespaces->Enter() : 0) {
    Error error = SystemError("enter host " + command.host, os_error);
    error.remedy = "run it as the user who started the run, and outside any sandbox";
    return error;
  }
  if (!fabric::host::PinToHost(host.place)) {
    return Error{ErrorCode::kUnavailable,
                 "cannot pin the command to its host under a hard limit on file locks",
                 "start the run with `ulimit -x unlimited`"};
  }
  Variables variables = sim::PreloadVariables(run, networking);
  variables[kHostVariable] = command.host;
  for (auto& [name, value] :
       sim::DecodeVariables(PORTCAP_TRY(ReadFile(run.root / sim::kVariablesName)))) {
    if (std::getenv(name.c_str()) == nullptr) variables.emplace(name, std::move(value));
  }
  return static_cast<Exit>(FailToStart(Exec(command.command, variables), json));
}

}  // namespace portcap::cli
