#include "portcap/tools/commands/sim/sim_run.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/un.h>

#include <cerrno>
#include <random>

#include "portcap/addr/linux/read_system.h"
#include "portcap/addr/simulated.h"
#include "portcap/base/text.h"
#include "portcap/fabric/host/user_namespace.h"
#include "portcap/fabric/preload/nat_table.h"
#include "portcap/tools/lab/process_tree.h"

namespace portcap::sim {

std::string_view PreloadLibrary();  // The BUILD file makes it.

namespace {

namespace fs = std::filesystem;
using fabric::host::CreateFile;
using fabric::host::Directory;
using fabric::host::Networking;

bool CanHoldRun(const fs::path& path) {
  constexpr std::string_view kSpecialInVariables = " \t\n:,$";
  struct statvfs mount{};
  return path.native().find_first_of(kSpecialInVariables) == std::string::npos &&
         Directory{path}.HostSocket().native().size() < sizeof sockaddr_un::sun_path &&
         statvfs(path.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) == 0;
}

// It takes what rsh takes: a host, and words for a shell there.
Result<void> WriteRemoteShell(const Directory& run) {
  std::error_code error;
  const fs::path self = fs::read_symlink("/proc/self/exe", error);
  if (error) return SystemError("read /proc/self/exe", error.value());
  const std::string script =
      fmt::format("#!/bin/sh\nhost=$1\nshift\n{}={} exec {} sim exec \"$host\" /bin/sh -c \"$*\"\n",
                  kSimVariable, ShellQuote(run.root.native()), ShellQuote(self.native()));
  return CreateFile(run.root / kRemoteShellName, script, S_IRUSR | S_IXUSR);
}

Result<void> WriteNatTable(const Directory& run, const fabric::Description& description) {
  fabric::preload::NatTable table(std::random_device{}());
  for (const fabric::HostDescription& described : description.hosts) table.Add(described.host);
  PORTCAP_TRY(MakeDirectories(run.Wildcards()));
  return CreateFile(run.Addresses(), table.ToString());
}

Result<void> WriteRunDirectory(const Directory& run, const fabric::Description& description,
                               Networking networking) {
  for (const fabric::HostDescription& described : description.hosts) {
    if (const std::optional<std::uint64_t> limit = described.memory_lock) {
      PORTCAP_TRY(CreateFile(run.MemoryLock(*described.host.name), std::to_string(*limit)));
    }
  }
  if (networking == Networking::kShared) PORTCAP_TRY(WriteNatTable(run, description));
  PORTCAP_TRY(WriteRemoteShell(run));
  PORTCAP_TRY(CreateFile(run.root / kSuppressionsName, fabric::host::kTsanSuppressions));
  return CreateFile(run.Library(networking), PreloadLibrary());
}

// A process whose role cannot be read, as after setproctitle, is a job of its own.
fabric::JobId JobOf(pid_t process) {
  constexpr fabric::JobId kServer = -1;
  constexpr fabric::JobId kClient = -2;
  const std::string role = lab::VariableOf(process, kRoleVariable);
  if (role == "server") return kServer;
  return role == "client" ? kClient : process;
}

}  // namespace

Result<TemporaryDirectory> MakeRunDirectory() {
  for (const std::string& parent :
       {GetEnv("TMPDIR"), {"/tmp"}, GetEnv("XDG_RUNTIME_DIR"), {"/var/tmp"}, {"/dev/shm"}}) {
    if (parent.empty()) continue;
    Result<TemporaryDirectory> made = TemporaryDirectory::CreateIn(parent);
    if (made && CanHoldRun(made->path())) return made;
  }
  return Error{ErrorCode::kUnavailable, "no temporary directory can hold the library to preload",
               "set TMPDIR to a short path with no space or colon, that you can write, and that "
               "is not mounted noexec"};
}

Result<fabric::Description> DescribeThisMachine(const fabric::RealPorts& ports) {
  std::random_device random;
  const std::uint64_t seed = std::uint64_t{random()} << 32 | random();
  return fabric::DescribeLocalHost(PORTCAP_TRY(ReadSystem()), ports, seed);
}

Result<SimRun> SimRun::Open(TemporaryDirectory temporary, const fabric::Description& description,
                            RunOptions options) {
  using fabric::Fabric;
  const Networking networking = options.networking;
  if (networking == Networking::kIsolated) PORTCAP_TRY(fabric::host::AcquireRightToIsolate());
  fabric::host::PinToHost(std::nullopt);  // It would be to a host of an outer run.
  const Fabric fabric =
      PORTCAP_TRY(Fabric::Start(description, Fabric::Pace::kRealTime, std::move(options.tap)));
  options.hub.job_of = JobOf;

  const Directory directory{temporary.path()};
  SimRun run(std::move(temporary), networking, VariablesOf(directory, networking, description));
  run.hub_ = PORTCAP_TRY(fabric::Hub::Start(fabric, std::move(options.hub)));
  if (networking == Networking::kReal) {
    run.real_network_ = PORTCAP_TRY(fabric::RealNetwork::Start(fabric, run.hub_->MakeAllocator()));
  }
  run.hosts_ = PORTCAP_TRY(fabric::host::HostServer::Start(directory, description, networking,
                                                           *run.hub_, std::move(options.warn)));
  PORTCAP_TRY(WriteRunDirectory(directory, description, networking));
  PORTCAP_TRY(CreateFile(directory.root / kVariablesName, EncodeVariables(run.variables_)));
  PORTCAP_TRY(run.hub_->ListenAt(directory.HubSocket()));
  return run;
}

Variables SimRun::EnvironmentOn(const std::string& host) const {
  Variables variables = variables_;
  variables[kHostVariable] = host;
  return variables;
}

Result<SpawnOptions> SimRun::ProgramOn(const std::string& host,
                                       std::vector<std::string> argv) const {
  SpawnOptions options{.argv = std::move(argv), .environment = EnvironmentOn(host)};
  if (networking_ != Networking::kIsolated) return options;
  const auto granted = std::make_shared<fabric::host::Granted>(
      PORTCAP_TRY(Ask({directory_.path()}, fabric::host::Request::Kind::kNamespaces, host)));
  options.before_exec = [granted] { return granted->namespaces->Enter(); };
  return options;
}

Result<void> SimRun::Finish() const {
  hub_->CatchUp();
  return real_network_ ? real_network_->Finish() : Result<void>();
}

lab::RdmaProbe SimRun::Probe() const {
  return {[&hub = *hub_] { return hub.HasListener(); },
          [&hub = *hub_](pid_t process) { return hub.Serves(process); },
          networking_ == Networking::kIsolated};
}

Result<Directory> OwnRun() {
  const std::string directory = GetEnv(kSimVariable);
  if (!directory.empty()) return Directory{directory};
  return Error{ErrorCode::kInvalidArgument, "this is not under `portcap sim`",
               "run it from the command that sim runs, or copy PORTCAP_SIM from there"};
}

}  // namespace portcap::sim
