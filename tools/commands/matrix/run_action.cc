#include "portcap/tools/commands/matrix/run_action.h"

#include <fmt/core.h>
#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>

#include "portcap/base/blocking_io.h"
#include "portcap/base/environment.h"
#include "portcap/base/printable.h"
#include "portcap/base/process/spawn.h"
#include "portcap/base/text.h"
#include "portcap/tools/commands/matrix/artifacts.h"
#include "portcap/tools/commands/matrix/render.h"
#include "portcap/tools/commands/matrix/runner.h"
#include "portcap/tools/common/input.h"

namespace portcap::cli {
namespace {

namespace fs = std::filesystem;
using matrix::Cell;
using matrix::CellResult;
using matrix::Report;

Result<void> CheckWritable(const fs::path& path) {
  std::error_code ignored;
  const fs::path parent = fs::absolute(path, ignored).parent_path();
  const bool is_stream = fs::is_other(path, ignored);
  if (fs::is_directory(path, ignored)) {
    errno = EISDIR;
  } else if (euidaccess(is_stream ? path.c_str() : (parent / "").c_str(), W_OK) == 0) {
    return {};
  }
  Error error = SystemError("write " + path.native(), errno);
  error.code = ErrorCode::kInvalidFile;
  return error;
}

std::optional<std::string> WhySkip(const Cell& cell, const Kernels& kernels) {
  const std::string_view program = cell.scenario.needs.program;
  if (!program.empty() && !FindProgram(std::string(program))) {
    return fmt::format("{} is not installed; it is in the package rdmacm-utils", program);
  }
  const auto kernel = kernels.find(cell.at.kernel);
  if (kernel == kernels.end()) return cell.skip;
  std::vector<std::string> modules = cell.target.modules;
  modules.emplace_back(cell.scenario.stack.module);
  if (cell.at.topology != matrix::kOneHost) modules.emplace_back("virtio_net");
  for (const auto& [module, reason] : kernel->second.missing_modules) {
    if (std::ranges::count(modules, module) > 0) return fmt::format("no {}: {}", module, reason);
  }
  return std::nullopt;
}

std::string RepeatCommand(const MatrixCommand& command, const matrix::Coordinates& at) {
  std::vector<std::string> words{"portcap", "matrix"};
  const auto add = [&](const char* option, const std::optional<std::string>& value) {
    if (value) words.insert(words.end(), {option, *value});
  };
  const auto add_unusual = [&](const char* option, std::uint32_t value, std::uint32_t usual) {
    if (value != usual) add(option, std::to_string(value));
  };
  if (command.here) {
    words.emplace_back("--here");
  } else if (at.kernel == matrix::kCustomKernel) {
    add("--kernel-image", command.kernel_image);
    add("--kernel-modules", command.kernel_modules);
  } else if (at.kernel != matrix::kSimKernel) {
    add("--kernel", at.kernel);
    add("--cache", command.cache);
  }
  add("--device", at.device);
  add("--topology", at.topology);
  add("--family", at.family);
  add_unusual("--memory", command.guest.memory_mib, lab::GuestOptions().memory_mib);
  add_unusual("--cpus", command.guest.cpus, lab::GuestOptions().cpus);
  const auto add_time = [&](const char* option, std::optional<Duration> time) {
    if (time) add(option, fmt::format("{}s", std::chrono::duration<double>(*time).count()));
  };
  add_time("--timeout", command.timeout);
  add_time("--server-timeout", command.verdict.server_timeout);
  if (command.verdict.daemon) words.emplace_back("--daemon");
  if (command.verdict.require_attach) words.emplace_back("--require-attach");
  add("--server", command.server);
  add("--client", command.client);
  if (!command.client && command.command.empty()) add("--scenario", at.scenario);
  if (!command.command.empty()) words.emplace_back("--");
  words.insert(words.end(), command.command.begin(), command.command.end());
  return ShellJoin(words);
}

// One for each core that we may use, within reason: each takes the memory of two guests.
std::uint32_t DefaultJobs() {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  return static_cast<std::uint32_t>(std::clamp(CPU_COUNT(&cores), 1, 8));
}

// On a terminal, each pass overwrites the one before.
void ShowProgress(const CellResult& result, std::size_t done, std::size_t total) {
  std::string line = Printable(fmt::format("[{}/{}] {} {}{}{}", done, total, NameOf(result.outcome),
                                           result.at.ToString(), result.reason.empty() ? "" : ": ",
                                           result.reason));
  if (isatty(STDERR_FILENO) == 0) return Note(line);
  const bool stays = result.outcome == matrix::Outcome::kFailed || done == total;
  if (!stays) line.resize(std::min<std::size_t>(line.size(), 79));
  (void)WriteAll(STDERR_FILENO, "\r\x1b[K" + line + (stays ? "\n" : ""), "progress");
}

Result<Report> Execute(const MatrixCommand& command, const std::vector<Cell>& cells,
                       const Kernels& kernels) {
  matrix::RunOptions options{.jobs = command.here ? 1 : command.jobs.value_or(DefaultJobs()),
                             .artifacts = command.artifacts};
  options.timeout = command.timeout.value_or(options.timeout);
  options.open_testbed = [&](const Cell& cell) -> Result<std::unique_ptr<matrix::Testbed>> {
    if (command.here) return matrix::HostTestbed();
    if (cell.at.kernel == matrix::kSimKernel) return matrix::SimTestbed();
    return matrix::GuestTestbed(kernels.at(cell.at.kernel), cell.at.topology, command.guest);
  };
  std::size_t done = 0;
  options.on_result = [&](const CellResult& result) { ShowProgress(result, ++done, cells.size()); };

  Report report{.machine = command.here ? "this host" : "the software fabric"};
  if (!kernels.empty())
    report.machine = fmt::format("QEMU ({})", NameOf(command.guest.accelerator));
  for (const auto& [name, kernel] : kernels) report.kernels[name] = kernel.release;
  if (utsname system{}; command.here && uname(&system) == 0)
    report.kernels[cells.front().at.kernel] = system.release;
  Note(fmt::format("running {} cell{} on {}", cells.size(), cells.size() == 1 ? "" : "s",
                   report.machine));
  const Deadline stopwatch(kForever);
  report.cells = PORTCAP_TRY(matrix::RunCells(cells, options));
  report.seconds = std::round(std::chrono::duration<double>(stopwatch.Elapsed()).count());
  for (CellResult& result : report.cells) result.repeat = RepeatCommand(command, result.at);
  return report;
}

// Whoever looks under the usual name would otherwise take an earlier run's files for this run's.
void NoteNumberedArtifacts(const Report& report) {
  const auto numbered = std::ranges::find_if(report.cells, [](const CellResult& cell) {
    return cell.artifacts && fs::path(*cell.artifacts).filename() != matrix::ArtifactName(cell.at);
  });
  if (numbered == report.cells.end()) return;
  Note(fmt::format(
      "portcap: earlier artifacts were kept, so this run's have numbered names, such as {}.log",
      *numbered->artifacts));
}

// One that cannot be written does not cost the others.
bool Publish(const MatrixCommand& command, const Report& report, bool json) {
  std::vector<Result<void>> writes;
  if (command.output) writes.push_back(ReplaceFile(*command.output, matrix::WriteReport(report)));
  if (command.junit) writes.push_back(ReplaceFile(*command.junit, matrix::RenderJunit(report)));
  if (command.html) writes.push_back(ReplaceFile(*command.html, matrix::RenderHtml(report)));
  if (command.differences)
    writes.push_back(ReplaceFile(*command.differences, matrix::RenderDifferences(report)));
  writes.push_back(Print(json ? matrix::WriteReport(report) : matrix::RenderForTerminal(report)));
  bool all_written = true;
  for (const Result<void>& write : writes) {
    if (write) continue;
    NoteError(write.error());
    all_written = false;
  }
  return all_written;
}

}  // namespace

Result<std::optional<Report>> CheckFiles(const MatrixCommand& command) {
  if (command.artifacts) {
    if (const Result<void> made = MakeDirectories(*command.artifacts); !made) {
      return Error{ErrorCode::kInvalidFile, made.error().cause, made.error().remedy};
    }
  }
  for (const auto& file : {command.output, command.junit, command.html, command.differences}) {
    if (file) PORTCAP_TRY(CheckWritable(*file));
  }
  if (!command.baseline) return std::nullopt;
  return PORTCAP_TRY(
      matrix::ReadReport(PORTCAP_TRY(ReadInput(*command.baseline)), *command.baseline));
}

bool AllWouldBeSkipped(const std::vector<Cell>& cells, const Kernels& kernels) {
  return std::ranges::all_of(cells,
                             [&](const Cell& cell) { return WhySkip(cell, kernels).has_value(); });
}

Result<Exit> RunMatrix(const MatrixCommand& command, std::vector<Cell> cells,
                       const Kernels& kernels, const std::optional<Report>& baseline, bool json) {
  for (Cell& cell : cells) cell.skip = WhySkip(cell, kernels);
  Report report = PORTCAP_TRY(Execute(command, cells, kernels));
  if (baseline) report.comparison = matrix::Compare(report, *baseline);
  const bool published = Publish(command, report, json);
  NoteNumberedArtifacts(report);
  if (std::cmp_equal(report.Count(matrix::Outcome::kSkipped), cells.size())) {
    Note("portcap: every cell was skipped, so nothing was tested");
  }
  return published && report.Succeeded() ? Exit::kDone : Exit::kNo;
}

}  // namespace portcap::cli
