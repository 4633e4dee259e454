#include "portcap/tools/commands/doctor/host_facts.h"

#include <fmt/core.h>

#include <cerrno>

#include "portcap/addr/simulated.h"
#include "portcap/addr/snapshot.h"
#include "portcap/base/environment.h"
#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/linux/read_table.h"
#include "portcap/tools/commands/doctor/read_facts.h"
#include "portcap/tools/common/input.h"
#include "portcap/tools/common/load_host.h"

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
                            "arp", "port_mapper", "stopped_ports"}) {
    facts.unknown[field] = why;
  }
  return facts;
}

Result<HostFacts> Read(const cli::HostArguments& source, const Extras& extras,
                       const Viewer& viewer) {
  constexpr char kSimulated[] = "the host is simulated";
  const Duration timeout = source.device_timeout;
  const bool simulated = source.fabric || (!source.sysroot && !GetEnv(kSimVariable).empty());
  HostFacts subject{.host = PORTCAP_TRY(cli::LoadHost(source))};
  const PortTable& table = subject.host.table;
  Facts& facts = subject.facts;

  std::optional<std::filesystem::path> files = viewer.root;
  if (simulated) {
    facts = NoneBecause(kSimulated);
    if (source.fabric) files.reset();
  } else if (source.sysroot) {
    facts = NoneBecause("the sysroot does not hold that");
    ReadCapturedNodes(*source.sysroot, table, facts);
    files = *source.sysroot;
  } else {
    facts = ReadLiveFacts(subject.host, viewer, source.verbs, timeout);
  }
  facts.job = viewer.job;
  facts.variables = ReadSettings(viewer, files);

  if (simulated || !extras.sample || table.ports.empty()) {
    facts.unknown["sample"] = simulated ? kSimulated : "give --sample 5s on the host";
  } else {
    facts.sample = TakeSample(source.sysroot.value_or("/"), table, *extras.sample, timeout, [&] {
      cli::Note("sampling the counters for " + FormatDuration(*extras.sample));
    });
  }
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
  if (file == "-") return cli::Print(snapshot);
  const Result<void> saved = ReplaceFile(file, snapshot);
  if (saved) return {};
  // A path that cannot name a file is bad usage. A full disk is not.
  Error error = saved.error();
  for (const int bad_path : {ENOENT, ENOTDIR, EISDIR, ENAMETOOLONG, ELOOP}) {
    if (error.os_error == bad_path) error.code = ErrorCode::kInvalidArgument;
  }
  return error;
}

}  // namespace portcap::doctor
