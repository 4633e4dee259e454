#include "portcap/tools/commands/matrix/command.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/printable.h"
#include "portcap/base/process/interrupt.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/linux/verbs_probe.h"
#include "portcap/tools/commands/matrix/guest_agent.h"
#include "portcap/tools/commands/matrix/play_role.h"
#include "portcap/tools/commands/matrix/run_action.h"
#include "portcap/tools/commands/matrix/shell.h"
#include "portcap/tools/common/load_host.h"
#include "portcap/tools/lab/agent.h"

namespace portcap::cli {
namespace {

using Action = MatrixCommand::Action;

Result<std::vector<matrix::Cell>> Plan(const MatrixCommand& command) {
  matrix::Selection selection = command.selection;
  selection.custom_kernel = command.kernel_image.has_value();
  const bool has_command = command.client || !command.command.empty();
  if (command.action == Action::kShell) {
    if (command.here || has_command) {
      return Error{.code = ErrorCode::kInvalidArgument,
                   .cause = "shell takes no command, and no --here",
                   .remedy = "to run a program in a guest: portcap matrix -- CMD"};
    }
    if (selection.kernels.empty() && !selection.custom_kernel) {
      selection.kernels.emplace_back(lab::kDebianKernels.back());
    }
    selection.users_own = matrix::UsersScenario("", "");
  } else if (has_command) {
    selection.users_own = matrix::UsersScenario(
        command.server, command.client.value_or("exec -- " + ShellJoin(command.command)));
    selection.users_own->daemon = command.verdict.daemon;
    selection.users_own->server_timeout = command.verdict.server_timeout;
    selection.users_own->require_attach = command.verdict.require_attach;
  } else if (command.verdict.require_attach) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "--require-attach is for a program of your own",
                 .remedy = "give -- CMD, or --server and --client"};
  }
  if (!command.here) return matrix::PlanCells(selection);
  return matrix::PlanHere(selection, PORTCAP_TRY(LoadHost({.verbs = MakeSoleVerbsAccess})));
}

Result<Kernels> Prepare(const MatrixCommand& command, const std::vector<matrix::Cell>& cells) {
  Kernels kernels;
  if (command.here) return kernels;
  for (const matrix::Cell& cell : cells) {
    const std::string& name = cell.at.kernel;
    if (kernels.contains(name) || name == matrix::kSimKernel) continue;
    if (name == matrix::kCustomKernel) {
      kernels[name] =
          PORTCAP_TRY(lab::PrepareCustomKernel(*command.kernel_image, *command.kernel_modules));
      continue;
    }
    const std::filesystem::path cache = command.cache ? std::filesystem::path(*command.cache)
                                                      : PORTCAP_TRY(lab::DefaultCacheDirectory());
    kernels[name] = PORTCAP_TRY(lab::PrepareDebianKernel(cache, name));
  }
  return kernels;
}

Result<Exit> List(const std::vector<std::string>& lines, std::string_view key, bool json) {
  PORTCAP_TRY(json ? PrintJson([&](Json& document) { document.Derived(key, lines); })
                   : Print(Printable(Join(lines, "\n"), "\n") + "\n"));
  return Exit::kDone;
}

// To git, 1 to 124 mean that the commit is bad.
constexpr auto kBisectSkip = static_cast<Exit>(125);
constexpr auto kBisectAbort = static_cast<Exit>(128);

Exit Untestable(const Error& why) {
  NoteError(why);
  return kBisectSkip;
}

Result<Exit> Bisect(const MatrixCommand& command, std::vector<matrix::Cell> cells,
                    const std::optional<matrix::Report>& baseline, bool json) {
  const Result<Kernels> kernels = Prepare(command, cells);
  if (!kernels) {
    if (kernels.error().code != ErrorCode::kInvalidFile) return kernels.error();
    return Untestable(kernels.error());
  }
  for (const auto& [name, kernel] : *kernels) {
    const Result<void> booted =
        PORTCAP_TRY(lab::Guest::Start(kernel, command.guest, {}))->AwaitBoot();
    if (!booted) return Untestable(booted.error());
  }
  if (!AllWouldBeSkipped(cells, *kernels))
    return RunMatrix(command, std::move(cells), *kernels, baseline, json);
  return Untestable({ErrorCode::kUnsupported, "every cell would be skipped on this kernel",
                     "run without --bisect to see what it lacks"});
}

Result<Exit> Act(const MatrixCommand& command, bool json) {
  std::vector<matrix::Cell> cells = PORTCAP_TRY(Plan(command));
  if (cells.empty()) {
    return Error{.code = ErrorCode::kUnsupported,
                 .cause =
                     "nothing to run: no scenario that was selected applies to these devices "
                     "and topologies, or the shard is empty",
                 .remedy = "select more; `portcap matrix list` shows the cells that exist"};
  }
  std::vector<std::string> lines;
  switch (command.action) {
    case Action::kList:
      for (const matrix::Cell& cell : cells) lines.push_back(cell.at.ToString());
      return List(lines, "cells", json);
    case Action::kPrepare:
      for (const auto& entry : PORTCAP_TRY(Prepare(command, cells)))
        lines.push_back(entry.second.directory);
      return List(lines, "prepared", json);
    case Action::kShell: {
      cells.resize(1);
      if (cells.front().at.kernel == matrix::kSimKernel) {
        return Error{.code = ErrorCode::kInvalidArgument,
                     .cause = "the software fabric has no guest to open a shell in",
                     .remedy = "run: portcap sim -- bash"};
      }
      const Kernels kernels = PORTCAP_TRY(Prepare(command, cells));
      Note(fmt::format("booting Linux {}", kernels.begin()->second.release));
      return static_cast<Exit>(
          PORTCAP_TRY(matrix::RunShell(cells.front(), kernels.begin()->second, command.guest)));
    }
    case Action::kRun:
      break;
  }
  const std::optional<matrix::Report> baseline = PORTCAP_TRY(CheckFiles(command));
  if (command.bisect) return Bisect(command, std::move(cells), baseline, json);
  const Kernels kernels = PORTCAP_TRY(Prepare(command, cells));
  return RunMatrix(command, std::move(cells), kernels, baseline, json);
}

}  // namespace

Result<Exit> Run(const MatrixCommand& command, bool json) {
  CatchInterrupts();
  if (command.verdict.run_timeout) InterruptAfter(*command.verdict.run_timeout);
  Result<Exit> exit = Act(command, json);
  ResumeInterrupt();
  if (!exit && command.bisect) {
    NoteError(exit.error());
    return kBisectAbort;
  }
  return exit;
}

Result<Exit> Run(const LabAgentCommand& /*command*/, bool /*json*/) {
  matrix::GuestAgent agent;
  PORTCAP_TRY(lab::ServeHost(agent));
  return Exit::kDone;
}

Result<Exit> Run(const LabRoleCommand& command, bool /*json*/) {
  return static_cast<Exit>(matrix::PlayRole(command.scenario, command.role));
}

}  // namespace portcap::cli
