#include "portcap/tools/commands/matrix/run_cell.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "portcap/base/text.h"
#include "portcap/tools/commands/matrix/scenarios/context.h"
#include "portcap/tools/lab/server_watch.h"

namespace portcap::matrix {
namespace {

std::optional<std::string_view> FindKernelFault(std::string_view log) {
  constexpr std::string_view kOpenings[] = {"WARNING:",
                                            "BUG:",
                                            "kernel BUG",
                                            "Oops",
                                            "general protection fault",
                                            "Kernel panic",
                                            "UBSAN:",
                                            "INFO: task",
                                            "Call Trace:",
                                            "refcount_t:",
                                            "unregister_netdevice: waiting"};
  for (const std::string_view line : Split(log, '\n')) {
    const auto opens = [&](std::string_view opening) { return line.starts_with(opening); };
    if (std::ranges::any_of(kOpenings, opens)) return line;
  }
  return std::nullopt;
}

class CellRun {
 public:
  CellRun(const Cell& cell, Duration timeout) : cell_(cell), timeout_(timeout) {}

  // An error means that a machine was lost. Other failures go into the result.
  Result<void> Run(Testbed& testbed) {
    const Nodes nodes = PORTCAP_TRY(testbed.Enter(cell_));
    PORTCAP_TRY(testbed.TakeTraffic(cell_, nodes));  // What came before is not this cell's.
    PORTCAP_TRY(PlayRoles(testbed, nodes));
    JudgeTraffic(PORTCAP_TRY(testbed.TakeTraffic(cell_, nodes)));
    if (nodes.server.machine == nodes.client.machine) return CheckKernel("kernel", nodes.client);
    PORTCAP_TRY(CheckKernel("server's kernel", nodes.server));
    return CheckKernel("client's kernel", nodes.client);
  }

  void Fail(const std::string& reason) { reasons_.push_back(reason); }

  void Log(std::string_view title, std::string_view text) {
    if (text.empty()) return;
    result_.log += fmt::format("--- {} ---\n{}{}", title, text, text.ends_with('\n') ? "" : "\n");
  }

  bool kernel_faulted() const { return kernel_faulted_; }

  CellResult Finish() && {
    result_.at = cell_.at;
    result_.outcome = reasons_.empty() ? Outcome::kPassed : Outcome::kFailed;
    result_.reason = Join(reasons_, "; ");
    return std::move(result_);
  }

 private:
  lab::Request RequestFor(lab::Task task, const Role& role, const Node& node,
                          Duration timeout) const {
    const bool daemon = task == lab::Task::kStartServer && cell_.scenario.daemon;
    std::vector<std::string> argv{"bash", "-c",
                                  daemon ? lab::AsDaemon(role.command) : role.command};
    if (role.function != nullptr) {
      argv = {node.variables.at("PORTCAP"), "lab-role", cell_.scenario.name,
              node.variables.at("PORTCAP_ROLE")};
    }
    return {task, std::move(argv), node.variables, std::max(timeout, Duration::zero())};
  }

  Result<void> PlayRoles(Testbed& testbed, const Nodes& nodes) {
    const Scenario& scenario = cell_.scenario;
    const Deadline deadline(timeout_);
    const auto left = [&] { return timeout_ - deadline.Elapsed(); };
    const auto run_client = [&] {
      return nodes.client.machine->Call(
          RequestFor(lab::Task::kRun, scenario.client, nodes.client, left()));
    };
    if (scenario.server.empty()) {
      Judge(scenario.users_own ? "command" : "client", scenario.client, PORTCAP_TRY(run_client()));
      return {};
    }

    lab::Machine& server = *nodes.server.machine;
    const lab::Response started = PORTCAP_TRY(server.Call(
        RequestFor(lab::Task::kStartServer, scenario.server, nodes.server, timeout_ / 3)));
    // Its two sides may meet in some way that we cannot see.
    if (!started.status)
      Log("note", "the server was not seen to listen; starting the client anyway");
    if (started.status.value_or(0) == 0) {
      if (scenario.users_own) before_client_ = PORTCAP_TRY(testbed.TakeTraffic(cell_, nodes));
      Judge("client", scenario.client, PORTCAP_TRY(run_client()));
    }
    client_passed_ = reasons_.empty() && started.status.value_or(0) == 0;
    return EndServer(server, started.output, std::max(left(), lab::kGrace));
  }

  Result<void> EndServer(lab::Machine& server, const std::string& earlier_output, Duration left) {
    const Scenario& scenario = cell_.scenario;
    const bool must_end = reasons_.empty();
    Duration limit = must_end ? left : lab::kGrace;
    if (scenario.users_own) {
      limit = std::min(limit, scenario.server_timeout.value_or(lab::kServerTimeout));
    }
    const lab::Task task = scenario.daemon ? lab::Task::kStopDaemon : lab::Task::kEndServer;
    lab::Response ended = PORTCAP_TRY(server.Call({.task = task, .timeout = limit}));
    ended.output.insert(0, earlier_output);
    if (ended.status || (must_end && !scenario.users_own)) {
      Judge("server", scenario.server, ended);
      return {};
    }
    Log("server, stopped", ended.output);
    if (must_end) {
      Fail(fmt::format("the server did not end within {} of {}", FormatDuration(limit),
                       scenario.daemon
                           ? "SIGTERM"
                           : "its client; if it serves until it is stopped, add --daemon"));
    }
    return {};
  }

  // `traffic` is from the client's start on.
  void JudgeTraffic(Traffic traffic) {
    if (traffic != Traffic::kUnknown) {
      result_.carried_traffic = std::max(traffic, before_client_) > Traffic::kNone;
    }
    const bool pair = cell_.scenario.users_own && !cell_.scenario.server.empty();
    const bool judged = pair ? client_passed_ : cell_.scenario.require_attach && reasons_.empty();
    if (!judged) return;
    if (traffic == Traffic::kUnknown) {
      constexpr const char* kUnmeasured = "this device's traffic cannot be measured here";
      cell_.scenario.require_attach ? Fail(kUnmeasured) : Log("note", kUnmeasured);
    } else if (pair && traffic != Traffic::kBetweenSides) {
      Fail("no RDMA traffic passed between the server and the client");
    } else if (traffic == Traffic::kNone) {
      Fail("no connection or packet crossed the device");
    }
  }

  void Judge(std::string_view who, const Role& role, const lab::Response& response) {
    Log(who, response.output);
    const std::optional<std::string_view> said =
        role.function ? ReadMarks(response.output) : std::nullopt;
    constexpr int kSignalled = 128;
    if (!response.status) {
      Fail(fmt::format("the {} timed out after {}", who, FormatDuration(timeout_)));
    } else if (said) {
      Fail(fmt::format("{}: {}", who, *said));
    } else if (const char* signal = sigabbrev_np(*response.status - kSignalled);
               signal && *response.status > kSignalled) {
      Fail(fmt::format("the {} ended with status {} (SIG{})", who, *response.status, signal));
    } else if (response.status != 0) {
      Fail(fmt::format("the {} ended with status {}", who, *response.status));
    }
  }

  // Keeps a role's observations, and returns its failure.
  std::optional<std::string_view> ReadMarks(std::string_view output) {
    std::optional<std::string_view> failure;
    for (std::string_view line : Split(output, '\n')) {
      if (line.starts_with(kFailedMark)) failure = line.substr(kFailedMark.size());
      if (!line.starts_with(kObservedMark)) continue;
      line.remove_prefix(kObservedMark.size());
      const std::size_t colon = line.find(':');
      result_.observed.emplace(line.substr(0, colon), Trim(line.substr(colon + 1)));
    }
    return failure;
  }

  Result<void> CheckKernel(std::string_view title, const Node& node) {
    const lab::Response log = PORTCAP_TRY(node.machine->Call({.task = lab::Task::kKernelLog}));
    if (log.status != 0) Log("note", "the kernel log may not be read, so it was not checked");
    Log(title, log.output);
    if (const std::optional<std::string_view> fault = FindKernelFault(log.output)) {
      kernel_faulted_ = true;
      Fail(fmt::format("{}: {}", title, *fault));
    }
    return {};
  }

  const Cell& cell_;
  const Duration timeout_;
  CellResult result_;
  std::vector<std::string> reasons_;
  Traffic before_client_ = Traffic::kNone;
  bool client_passed_ = false;  // Of a pair.
  bool kernel_faulted_ = false;
};

bool Excuses(const Deviation& deviation, const Target& target, const CellResult& result) {
  const auto matches = [](std::string_view wanted, std::string_view name) {
    return wanted.empty() || wanted == name;
  };
  return matches(deviation.scenario, result.at.scenario) &&
         matches(deviation.driver, target.driver) && matches(deviation.kernel, result.at.kernel) &&
         matches(deviation.topology, result.at.topology) &&
         result.log.find(deviation.symptom) != std::string::npos;
}

}  // namespace

CellResult RunCell(const Cell& cell, Testbed& testbed, Duration timeout,
                   std::span<const Deviation> deviations) {
  const Deadline stopwatch(kForever);
  CellRun run(cell, timeout);
  const Result<void> survived = run.Run(testbed);
  if (!survived) {
    run.Fail(survived.error().cause);
    run.Log("remedy", survived.error().remedy);
    run.Log("console", testbed.Console());
  }
  const bool excusable = survived && !run.kernel_faulted();
  CellResult result = std::move(run).Finish();
  result.seconds =
      std::round(std::chrono::duration<double>(stopwatch.Elapsed()).count() * 1000) / 1000;
  for (const Deviation& deviation : deviations) {
    if (result.outcome != Outcome::kFailed || !excusable ||
        !Excuses(deviation, cell.target, result))
      continue;
    result.outcome = Outcome::kDeviated;
    result.reason = deviation.reason;
  }
  return result;
}

}  // namespace portcap::matrix
