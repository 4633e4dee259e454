#include "portcap/tools/commands/sim/sim_run.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/statvfs.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <random>

#include "portcap/addr/linux/read_system.h"
#include "portcap/addr/simulated.h"
#include "portcap/addr/snapshot.h"
#include "portcap/base/blocking_io.h"
#include "portcap/base/environment.h"
#include "portcap/base/text.h"
#include "portcap/fabric/hub/attachment.h"
#include "portcap/fabric/preload/directory.h"
#include "portcap/fabric/preload/nat_table.h"
#include "portcap/tools/lab/process_tree.h"

namespace portcap::sim {

std::string_view PreloadLibrary();  // The BUILD file makes it.

namespace {

namespace fs = std::filesystem;
using fabric::preload::Directory;

constexpr const char* kSuppressionsName = "tsan.supp";

bool CanHoldRun(const fs::path& path) {
  constexpr std::string_view kSpecialInVariables = " \t\n:,$";
  struct statvfs mount{};
  return path.native().find_first_of(kSpecialInVariables) == std::string::npos &&
         Directory{path}.Socket().native().size() < sizeof sockaddr_un::sun_path &&
         statvfs(path.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) == 0;
}

// These files are new and short-lived, so they need none of ReplaceFile's care, or its fsync.
Result<void> Put(const fs::path& path, std::string_view contents) {
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR));
  if (!file) return SystemError("write " + path.native(), errno);
  return WriteAll(file.get(), contents, path.native());
}

// A random UUID, as Linux prints it.
std::string NewBootId(std::mt19937& random) {
  const auto group = [&] { return static_cast<std::uint16_t>(random()); };
  return fmt::format("{:08x}-{:04x}-4{:03x}-8{:03x}-{:04x}{:08x}\n", random(), group(),
                     group() >> 4, group() >> 4, group(), random());
}

Result<void> WriteRunDirectory(const Directory& directory, const fabric::Description& description) {
  PORTCAP_TRY(MakeDirectories(directory.Hosts()));
  PORTCAP_TRY(MakeDirectories(directory.Wildcards()));
  fabric::preload::NatTable book(std::random_device{}());
  std::mt19937 random(std::random_device{}());
  for (const fabric::HostDescription& described : description.hosts) {
    book.Add(described.host);
    PORTCAP_TRY(Put(directory.BootId(*described.host.name), NewBootId(random)));
    PORTCAP_TRY(Put(directory.Snapshot(*described.host.name), WriteSnapshot(described.host)));
    if (const std::optional<std::uint64_t> limit = described.memory_lock) {
      PORTCAP_TRY(Put(directory.MemoryLock(*described.host.name), std::to_string(*limit)));
    }
  }
  PORTCAP_TRY(Put(directory.Addresses(), book.ToString()));
  return Put(directory.root / kSuppressionsName, fabric::preload::kTsanSuppressions);
}

// Ours goes last, where libibverbs would be, so that a user's wrappers reach it with RTLD_NEXT.
std::string PreloadList(const fs::path& ours) {
  std::string before = GetEnv("LD_PRELOAD");
  std::ranges::replace(before, ' ', ':');
  std::vector<std::string> libraries;
  for (const std::string_view library : Split(before, ':')) {
    const bool of_outer_run = library.ends_with(fabric::preload::kLibraryName);
    if (!library.empty() && !of_outer_run) libraries.emplace_back(library);
  }
  libraries.push_back(ours);
  return Join(libraries, ":");
}

// The last setting of an option wins, so the user's own follow ours.
void AddOptions(Variables& variables, const char* name, const std::string& ours) {
  const std::string theirs = GetEnv(name);
  variables[name] = theirs.empty() ? ours : ours + ":" + theirs;
}

// NAME is the host's first address on a port, and NAME_ROCE and so on the first on each protocol.
void AddAddresses(Variables& variables, const std::string& name, const Host& host) {
  for (const LocalAddress& local : host.ip->addresses) {
    const IpAddress& address = local.prefix.address;
    const Link* link = FindLink(host.links, local.link);
    for (const Port& port : host.table.ports) {
      if (!link || address.IsLinkLocal() || !port.HasNetdev(link->name)) continue;
      std::string specific = fmt::format("{}_{}", name, NameOf(port.protocol));
      for (char& letter : specific) letter = static_cast<char>(std::toupper(letter));
      variables.emplace(name, address.ToString());
      variables.emplace(specific, address.ToString());
    }
  }
}

Variables VariablesOf(const Directory& directory, const fs::path& library,
                      const fabric::Description& description) {
  Variables variables{{kSimVariable, directory.root}, {"LD_PRELOAD", PreloadList(library)}};
  AddOptions(variables, "ASAN_OPTIONS", fabric::preload::kAsanOptions);
  AddOptions(variables, "TSAN_OPTIONS",
             "suppressions=" + (directory.root / kSuppressionsName).native());
  AddAddresses(variables, "PORTCAP_SERVER_ADDRESS", ServerHost(description));
  AddAddresses(variables, "PORTCAP_CLIENT_ADDRESS", ClientHost(description));
  return variables;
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
                            std::shared_ptr<fabric::Tap> tap, bool real_network,
                            fabric::HubOptions hub_options) {
  using fabric::Fabric;
  const Fabric fabric =
      PORTCAP_TRY(Fabric::Start(description, Fabric::Pace::kRealTime, std::move(tap)));
  hub_options.job_of = JobOf;
  std::unique_ptr<fabric::Hub> hub =
      PORTCAP_TRY(fabric::Hub::Start(fabric, std::move(hub_options)));
  std::unique_ptr<fabric::RealNetwork> real;
  if (real_network) real = PORTCAP_TRY(fabric::RealNetwork::Start(fabric, hub->MakeAllocator()));
  const Directory directory{temporary.path()};
  PORTCAP_TRY(WriteRunDirectory(directory, description));
  const fs::path library = directory.Library(real_network);
  PORTCAP_TRY(Put(library, PreloadLibrary()));
  PORTCAP_TRY(hub->ListenAt(directory.Socket()));
  return SimRun(std::move(temporary), std::move(real), std::move(hub),
                VariablesOf(directory, library, description));
}

Variables SimRun::EnvironmentOn(const std::string& host) const {
  Variables variables = variables_;
  variables[kHostVariable] = host;
  return variables;
}

Result<void> SimRun::Finish() const {
  hub_->CatchUp();
  return real_network_ ? real_network_->Finish() : Result<void>();
}

lab::RdmaProbe SimRun::Probe() const {
  return {[&hub = *hub_] { return hub.HasListener(); },
          [&hub = *hub_](pid_t process) { return hub.Serves(process); }};
}

const Host& ServerHost(const fabric::Description& description) {
  return description.hosts.front().host;
}

const Host& ClientHost(const fabric::Description& description) {
  return description.hosts.at(description.hosts.size() > 1 ? 1 : 0).host;
}

Result<Fd> ConnectToOwnRun() {
  const std::string directory = GetEnv(kSimVariable);
  if (!directory.empty()) return fabric::ConnectToHub(Directory{directory}.Socket());
  return Error{ErrorCode::kInvalidArgument, "this is not under `portcap sim`",
               "run it from the command that sim runs, or copy PORTCAP_SIM from there"};
}

}  // namespace portcap::sim
