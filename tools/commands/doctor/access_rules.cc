// Whether the process may use the devices: nodes, providers and locked memory.

#include <fmt/core.h>

#include <algorithm>

#include "portcap/addr/link_addresses.h"
#include "portcap/base/text.h"
#include "portcap/tools/commands/doctor/rules.h"
#include "portcap/tools/common/words.h"

namespace portcap::doctor {
namespace {

constexpr std::int64_t kKib = 1024;

// For a node that is not granted. `module` is the one behind it.
void ExplainNode(const Facts& facts, const Node& node, std::string_view module, Finding& finding) {
  finding.cause += node.access == Access::kNoModule ? fmt::format("{} is not loaded", module)
                   : node.access == Access::kDenied ? node.path + " may not be read and written"
                                                    : node.path + " is missing";
  const std::string number = node.number.value_or("");
  if (facts.InContainer()) {
    finding.advice =
        node.access == Access::kNoModule
            ? "have it loaded on the host"
            : "give it to the container: with --device, or as an RDMA resource of the pod";
  } else if (node.access == Access::kNoModule) {
    finding.advice = "load it";
    finding.command = fmt::format("modprobe {}", module);
  } else if (node.access == Access::kDenied) {
    finding.advice = "open it to all users";
    finding.command = "chmod 666 " + ShellQuote(node.path);
  } else if (facts.job) {
    finding.advice =
        "if the host has it, the job has a /dev of its own: under systemd, set PrivateDevices=no "
        "in a drop-in for its unit";
  } else if (const std::vector<std::string_view> parts = Split(number, ':'); parts.size() == 2) {
    finding.advice =
        "under systemd, set PrivateDevices=no; if the host lacks the node too, make it";
    finding.command =
        fmt::format("mkdir -p /dev/infiniband && mknod -m 666 {} c {} {}", ShellQuote(node.path),
                    ShellQuote(parts[0]), ShellQuote(parts[1]));
  } else {
    finding.advice = "in a container, pass it in with --device; on a host, have udev make it";
  }
}

// Empty if the device can be used. The caller sets the severity of a fault.
std::optional<Finding> JudgeDevice(const Facts& all, const Port& port) {
  const DeviceFacts* known = all.Of(port.device);
  const DeviceFacts facts = known != nullptr ? *known : DeviceFacts{};
  const Device& device = port.device;
  Finding finding{.port = port.Name(), .cause = device.name + " is not usable here: "};
  switch (facts.node.access) {
    case Access::kKernelOnly:
      finding.id = Id::kKernelOnlyDevice;
      finding.cause = device.name + " has no verbs node, since its driver serves only the kernel";
      finding.advice = "give programs that use libibverbs another device";
      return finding;
    case Access::kNoModule:
      finding.id = Id::kVerbsModuleMissing;
      break;
    case Access::kMissing:
      finding.id = Id::kVerbsNodeMissing;
      finding.evidence = {"older versions of librdmacm then fail with ENODEV on every device"};
      break;
    case Access::kDenied:
      finding.id = Id::kVerbsNodeDenied;
      break;
    case Access::kGranted:
      if (facts.provider == false) {
        finding.id = Id::kNoProvider;
        finding.cause +=
            fmt::format("libibverbs has no provider for {}", device.driver.value_or("it"));
        finding.advice = "install ibverbs-providers (libibverbs on Red Hat), or a newer rdma-core";
      } else if (device.can_open == false) {
        finding.id = Id::kCannotOpen;
        finding.cause += device.why_not_open.value_or("it cannot be opened");
        finding.advice = "see dmesg, and check that the provider suits the kernel's driver";
      } else {
        return std::nullopt;
      }
      return finding;
  }
  ExplainNode(all, facts.node, "ib_uverbs", finding);
  return finding;
}

void CheckDevices(const HostFacts& subject, Report& report) {
  if (!subject.facts.devices)
    SkipFor(subject.facts, "devices", "device nodes and providers", report);
  std::vector<Finding> faults;
  bool any_usable = false;
  std::string_view last_device;
  const std::vector<Port>& ports = subject.host.table.ports;
  for (const Port& port : ports) {
    if (std::exchange(last_device, port.device.name) == port.device.name) continue;
    auto fault = JudgeDevice(subject.facts, port);
    const auto is_active_here = [&](const Port& other) {
      return other.device.name == port.device.name && IsActive(other);
    };
    any_usable = any_usable || (!fault && std::ranges::any_of(ports, is_active_here));
    if (fault) faults.push_back(*std::move(fault));
  }
  for (Finding& fault : faults) {
    fault.severity = fault.id == Id::kKernelOnlyDevice ? Severity::kNote : ErrorIf(!any_usable);
    report.Add(std::move(fault));
  }
}

void CheckCmNode(const HostFacts& subject, Report& report) {
  const std::vector<Port>& ports = subject.host.table.ports;
  if (std::ranges::none_of(ports, HasConnectionManager)) return;
  const std::optional<Node>& node = subject.facts.cm_node;
  if (!node) return SkipFor(subject.facts, "cm_node", "the rdma_cm node", report);
  if (node->access == Access::kGranted) return;
  // A pod that has no address on any port has no use for it.
  const auto addressed = [&](const Port& port) { return !AddressesOf(subject.host, port).empty(); };
  const bool unused =
      subject.facts.InContainer() && subject.host.ip && std::ranges::none_of(ports, addressed);
  Finding finding{.id = Id::kCmNodeUnusable,
                  .severity = unused ? Severity::kNote : Severity::kError,
                  .cause = "no program can use rdma_cm: "};
  ExplainNode(subject.facts, *node, "rdma_ucm", finding);
  report.Add(std::move(finding));
}

std::string LimitText(const std::optional<std::int64_t>& bytes) {
  if (!bytes) return "unlimited";
  const bool whole = *bytes > 0 && *bytes % (kKib * kKib) == 0;
  return whole ? fmt::format("{} MiB", *bytes / kKib / kKib) : fmt::format("{} KiB", *bytes / kKib);
}

void CheckMemoryLock(const Facts& facts, Report& report) {
  constexpr std::int64_t kTooSmallForQueues = 64 * kKib;
  constexpr std::int64_t kAmple = kKib * kKib * kKib;
  if (!facts.memory_lock) return SkipFor(facts, "memory_lock", "the locked-memory limit", report);
  const auto& [soft, hard, exempt] = *facts.memory_lock;
  if (!soft) return;

  Finding finding{
      .id = Id::kMemoryLock,
      .severity =
          exempt || *soft >= kAmple ? Severity::kNote : ErrorIf(*soft <= kTooSmallForQueues),
      .cause = fmt::format("the locked-memory limit is {}; {}", LimitText(soft),
                           exempt ? "this process is exempt, but one without CAP_IPC_LOCK is not"
                                  : "registering more memory fails with ENOMEM"),
      .evidence = {fmt::format("soft limit {}, hard limit {}, {} CAP_IPC_LOCK", LimitText(soft),
                               LimitText(hard), exempt ? "with" : "without")}};
  if (facts.job) {
    finding.advice =
        "raise it where the job starts (LimitMEMLOCK=infinity under systemd, or docker --ulimit "
        "memlock=-1); for the running process, as root";
    finding.command = fmt::format("prlimit --pid {} --memlock=unlimited", facts.job->pid);
  } else if (!hard || *hard >= kAmple) {
    finding.advice = "raise it, and check again under the job's launcher";
    if (hard != soft)
      finding.command = "ulimit -l " + (hard ? std::to_string(*hard / kKib) : "unlimited");
  } else {
    finding.advice =
        "raise the hard limit where the job starts (memlock in limits.conf and a new login, "
        "LimitMEMLOCK=infinity, or docker --ulimit memlock=-1), and check under its launcher";
  }
  report.Add(std::move(finding));
}

void CheckNamespaceMode(const Facts& facts, Report& report) {
  const std::optional<Namespace>& network = facts.network_namespace;
  if (!network) return SkipFor(facts, "network_namespace", "the devices' namespace mode", report);
  if (!network->initial || network->exclusive != true) return;
  report.Add({.id = Id::kExclusiveNamespaces,
              .severity = Severity::kNote,
              .cause = "RDMA devices are in exclusive mode, so a container sees only those that "
                       "are moved into it",
              .advice = "that suits SR-IOV; Kubernetes' shared device plugin needs: rdma system "
                        "set netns shared"});
}

}  // namespace

std::set<std::string> CheckWithheld(const HostFacts& subject, Report& report) {
  const Facts& facts = subject.facts;
  if (!facts.InContainer() || !facts.devices) return {};
  std::vector<std::string> given;
  std::vector<std::string> withheld;
  for (const auto& [name, device] : *facts.devices) {
    const Access access = device.node.access;
    if (access == Access::kGranted) given.push_back(name);
    if (access == Access::kMissing) withheld.push_back(name);
  }
  if (given.empty() || withheld.empty()) return {};
  report.Add({.id = Id::kDevicesNotGiven,
              .severity = Severity::kNote,
              .cause = fmt::format("this container was given {}; it also sees {}, since the host's "
                                   "devices are in shared mode",
                                   cli::Some(given, 8), cli::Some(withheld, 8)),
              .advice = "nothing is wrong if that is what it asked for; exclusive mode on the host "
                        "would hide the others"});
  report.Skip("the devices that were not given", "run doctor on the host");
  return {withheld.begin(), withheld.end()};
}

void CheckAccess(const HostFacts& subject, Report& report) {
  CheckDevices(subject, report);
  CheckCmNode(subject, report);
  CheckMemoryLock(subject.facts, report);
  CheckNamespaceMode(subject.facts, report);
}

}  // namespace portcap::doctor
