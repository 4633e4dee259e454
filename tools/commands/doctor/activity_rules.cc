// What is going on now: the kernel's QPs and a job's.

#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/text.h"
#include "portcap/tools/commands/doctor/rules.h"
#include "portcap/tools/common/words.h"

namespace portcap::doctor {
namespace {

// "3 in RTS on mlx5_0/1: RC 17, RC 18, RC 19", for each state and port.
std::vector<std::string> ByState(const std::vector<QueuePair>& queue_pairs) {
  constexpr std::size_t kExamples = 6;
  std::map<std::string, std::vector<std::string>> groups;
  for (const auto& [port, number, type, state] : queue_pairs) {
    groups[fmt::format("{} on {}", state, port)].push_back(fmt::format("{} {}", type, number));
  }
  std::vector<std::string> lines;
  lines.reserve(groups.size());
  for (const auto& [group, members] : groups) {
    lines.push_back(
        fmt::format("{} in {}: {}", members.size(), group, cli::Some(members, kExamples)));
  }
  return lines;
}

void CheckManagementQps(const HostFacts& subject, Report& report) {
  const std::vector<Port>& ports = subject.host.table.ports;
  if (std::ranges::none_of(ports, [](const Port& port) { return port.Has(Cap::kIbCm); })) return;
  const auto& stopped = subject.facts.stopped_ports;
  if (!stopped) return SkipFor(subject.facts, "stopped_ports", "each port's QP1", report);
  for (const Port& port : ports) {
    if (std::ranges::count(*stopped, port.Name()) == 0) continue;
    Finding finding{
        .id = Id::kManagementQpFailed,
        .severity = Severity::kError,
        .port = port.Name(),
        .cause = port.Name() +
                 " is active, but its QP1 is in the error state, so rdma_cm can make no connection",
        .advice = "reload its driver, which ends all use of the device"};
    if (port.device.driver == "rxe" && port.netdev) {
      finding.evidence = {"rxe leaves it so once its netdev has been set down"};
      finding.advice = "make the device anew, which ends all use of it";
      finding.command = fmt::format("rdma link delete {0} && rdma link add {0} type rxe netdev {1}",
                                    ShellQuote(port.device.name), ShellQuote(*port.netdev));
    }
    report.Add(std::move(finding));
  }
}

void CheckQueuePairs(const Facts& facts, Report& report) {
  if (!facts.job) return report.Skip("a running job, whose settings may differ", "give --pid");
  if (!facts.queue_pairs) return SkipFor(facts, "queue_pairs", "the job's QPs", report);
  report.Skip("QPs made by threads that have ended", "the kernel may name no owner for them");
  const std::vector<QueuePair>& all = *facts.queue_pairs;
  const std::string job = fmt::format("process {} ({})", facts.job->pid, facts.job->name);
  report.Add({.id = Id::kQueuePairs,
              .severity = Severity::kNote,
              .cause = fmt::format("{} has {}", job, cli::Counted(all.size(), "QP")),
              .evidence = ByState(all),
              .advice = all.empty() ? "if it is a launcher, give the pid of a worker; if not, it "
                                      "may have fallen back to TCP"
                                    : "a QP that stays in INIT has not been connected to a peer"});

  std::vector<QueuePair> failed = all;
  std::erase_if(failed, [](const QueuePair& qp) { return qp.state != "ERR" && qp.state != "SQE"; });
  if (failed.empty()) return;
  report.Add({.id = Id::kQueuePairsFailed,
              .severity = Severity::kWarning,
              .cause = fmt::format("{} has {} in an error state, after a failed transfer or a "
                                   "disconnect",
                                   job, cli::Counted(failed.size(), "QP")),
              .evidence = ByState(failed),
              .advice = "give the first failed completion in its log to `portcap decode`"});
}

}  // namespace

void CheckActivity(const HostFacts& subject, Report& report) {
  CheckManagementQps(subject, report);
  CheckQueuePairs(subject.facts, report);
}

}  // namespace portcap::doctor
