#include "portcap/tools/commands/doctor/host_facts.h"

#include <fmt/core.h>

#include "portcap/addr/simulated.h"
#include "portcap/addr/snapshot.h"
#include "portcap/base/environment.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/linux/read_table.h"
#include "portcap/tools/commands/doctor/read_facts.h"
#include "portcap/tools/common/input.h"
#include "portcap/tools/common/load_host.h"
#include "portcap/tools/common/output.h"

namespace portcap::doctor {
namespace {

constexpr char kSnapshotKey[] = "facts";

Result<HostFacts> ReadStored(const std::string& file) {
  std::optional<Facts> facts;
  Host host =
      PORTCAP_TRY(ReadSnapshot(PORTCAP_TRY(cli::ReadSnapshotText(file)), cli::InputName(file),
                               [&](Json& json) { json.Field(kSnapshotKey, facts); }));
  return HostFacts{std::move(host), facts.value_or(Facts{})};
}

// For a host that is not this machine, whose nodes and limits would mislead.
Facts NoneBecause(const std::string& why) {
  Facts facts;
  for (const char* field : {"queue_pairs", "memory_lock", "devices", "cm_node", "network_namespace",
                            "arp", "port_mapper", "stopped_ports", "container"}) {
    facts.unknown[field] = why;
  }
  return facts;
}

void ReadCounters(const std::filesystem::path& root, const Extras& extras, Duration timeout,
                  HostFacts& subject) {
  const PortTable& table = subject.host.table;
  Facts& facts = subject.facts;
  facts.counters = ReadTotals(root, table, timeout);
  if (!extras.sample || table.ports.empty()) {
    facts.unknown["sample"] = "give --sample 5s on the host";
    return;
  }
  cli::Note("sampling the counters for " + FormatDuration(*extras.sample));
  facts.sample = TakeSample(root, table, *facts.counters, *extras.sample, timeout);
}

Result<HostFacts> Read(const cli::HostArguments& source, const Extras& extras,
                       const Viewer& viewer) {
  constexpr char kSimulated[] = "the host is simulated";
  const Duration timeout = source.device_timeout;
  const bool simulated = source.fabric || (!source.sysroot && !GetEnv(kSimVariable).empty());
  HostFacts subject{.host = PORTCAP_TRY(cli::LoadHost(source))};
  Facts& facts = subject.facts;

  if (simulated) {
    facts = NoneBecause(kSimulated);
    for (const char* field : {"cards", "pci", "qos", "counters", "sample"})
      facts.unknown[field] = kSimulated;
  } else {
    if (source.sysroot) {
      facts = NoneBecause("the sysroot does not hold that");
      ReadCapturedNodes(*source.sysroot, subject.host.table, facts);
    } else if (extras.health) {
      facts = ReadLiveFacts(subject.host, viewer, source.verbs, timeout);
    }
    const std::filesystem::path root = source.sysroot.value_or("/");
    ReadHardware(root, subject.host, /*live=*/!source.sysroot, timeout, facts);
    if (extras.health) ReadCounters(root, extras, timeout, subject);
  }

  std::optional<std::filesystem::path> files;
  if (!source.fabric) files = source.sysroot.value_or(viewer.root);
  facts.job = viewer.job;
  facts.variables = ReadSettings(viewer, files);
  if (files) facts.libraries = ReadLibraries(viewer, *files);
  return subject;
}

// A job's simulated host can be seen only from that host.
Result<void> CheckSameWorld(const Viewer& viewer) {
  const auto theirs = [&](const char* name) {
    const auto found = viewer.environment.find(name);
    return found == viewer.environment.end() ? "" : found->second;
  };
  const std::string sim = theirs(kSimVariable);
  if (sim == GetEnv(kSimVariable) &&
      (sim.empty() || theirs(kHostVariable) == GetEnv(kHostVariable))) {
    return {};
  }
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = fmt::format("`portcap sim` gives process {} another host than this one",
                                    viewer.job->pid),
               .remedy = "run `portcap doctor` with the job's PORTCAP_SIM and PORTCAP_HOST"};
}

}  // namespace

Result<HostFacts> LoadHostFacts(const cli::HostArguments& source, const Extras& extras) {
  if (source.snapshot) return ReadStored(*source.snapshot);
  if (!extras.pid) return Read(source, extras, ViewerOfSelf());

  const Viewer viewer = PORTCAP_TRY(ViewerOfJob(*extras.pid));
  PORTCAP_TRY(CheckSameWorld(viewer));
  std::optional<Result<HostFacts>> subject;
  PORTCAP_TRY(InNetworkOf(*extras.pid, [&] { subject = Read(source, extras, viewer); }));
  return *std::move(subject);
}

Result<void> SaveHostFacts(HostFacts subject, const std::string& file) {
  const std::string snapshot = WriteSnapshot(
      std::move(subject.host), [&](Json& json) { json.Field(kSnapshotKey, subject.facts); });
  return cli::WriteOutput(file, snapshot);
}

}  // namespace portcap::doctor
