#include "portcap/fabric/host/host_set.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <random>

#include "portcap/addr/snapshot.h"
#include "portcap/base/blocking_io.h"
#include "portcap/base/file.h"
#include "portcap/fabric/host/hosts_file.h"
#include "portcap/fabric/host/sysfs.h"
#include "portcap/fabric/host/user_namespace.h"

namespace portcap::fabric::host {
namespace {

// A random UUID, as Linux prints it.
std::string NewBootId() {
  std::random_device random;
  const auto group = [&] { return static_cast<std::uint16_t>(random()); };
  return fmt::format("{:08x}-{:04x}-4{:03x}-8{:03x}-{:04x}{:08x}\n", random(), group(),
                     group() >> 4, group() >> 4, group(), random());
}

Result<void> IsolateFirstHost(const Description& description, const Directory& scratch) {
  PORTCAP_TRY(AcquireRightToIsolate());
  HostSet hosts = PORTCAP_TRY(
      HostSet::Create(scratch, description, Networking::kIsolated, [](const Error&) {}));
  hosts.SetHost(0, std::make_shared<Host>(description.hosts.front().host), false);
  const int os_error = PORTCAP_TRY(hosts.MakeNamespaces(0))->Enter();
  if (os_error != 0) return SystemError("enter a namespace", os_error);
  return {};
}

}  // namespace

HostSet::HostSet(Directory run, const Description& description, OnWarning warn)
    : run_(std::move(run)),
      description_(&description),
      warn_(std::move(warn)),
      hosts_(description.hosts.size()) {
  for (const Wire& wire : description.wires) faults_.push_back(wire.faults);
}

Result<HostSet> HostSet::Create(Directory run, const Description& description,
                                Networking networking, OnWarning warn) {
  PORTCAP_TRY(MakeDirectories(run.Hosts()));
  PORTCAP_TRY(CreateFile(run.Names(), HostsFile::Write(description)));
  HostSet set(std::move(run), description, std::move(warn));
  if (networking == Networking::kShared) set.networks_.insert(NetworkNamespaceId());
  if (networking != Networking::kIsolated) return set;

  set.isolation_.emplace(PORTCAP_TRY(Isolation::Create(description)));
  for (std::size_t host = 0; host < description.hosts.size(); ++host) {
    for (const LocalAddress& local : description.hosts[host].host.ip->addresses) {
      set.by_address_.emplace(local.prefix.address.ToGid(), host);
    }
  }
  return set;
}

Result<void> HostSet::MakeFiles(std::size_t host) {
  State& state = hosts_[host];
  if (!state.files.empty()) return {};
  state.boot_id = NewBootId();
  PORTCAP_TRY(WriteFiles(host));
  return SwapFile(run_.Snapshot(*state.now->name), WriteSnapshot(*state.now));
}

Result<void> HostSet::WriteFiles(std::size_t host) {
  State& state = hosts_[host];
  FileTree files = SysfsOf(*state.now, description_->hosts[host].port_options, state.counters);
  files[std::string(kBootId)] = {state.boot_id};
  PORTCAP_TRY(UpdateFiles(run_.Sysroot(*state.now->name), state.files, files));
  state.files = std::move(files);
  return {};
}

Result<const Namespaces*> HostSet::MakeNamespaces(std::size_t host) {
  if (!isolation_) return nullptr;
  State& state = hosts_[host];
  if (state.namespaces) return &*state.namespaces;
  PORTCAP_TRY(MakeFiles(host));
  Namespaces built =
      PORTCAP_TRY(isolation_->Build(host, run_.Sysroot(*state.now->name), run_.Names(), warn_));
  PORTCAP_TRY(isolation_->network_switch().Follow(host, *state.now, state.silent, faults_));
  struct stat status{};
  if (fstat(built.network(), &status) == 0) networks_.insert(status.st_ino);
  return &state.namespaces.emplace(std::move(built));
}

void HostSet::MakeSoughtHosts() {
  for (const IpAddress& address : isolation_->tap().Drain()) {
    const auto [first, last] = by_address_.equal_range(address.ToGid());
    for (auto holder = first; holder != last; ++holder) {
      if (std::exchange(hosts_[holder->second].sought, true)) continue;
      if (const auto made = MakeNamespaces(holder->second); !made) warn_(made.error());
    }
  }
}

Result<void> HostSet::UpdateSwitch(std::size_t host) {
  const State& state = hosts_[host];
  if (!state.namespaces) return {};
  return isolation_->network_switch().Follow(host, *state.now, state.silent, faults_);
}

void HostSet::SetHost(std::size_t host, std::shared_ptr<const Host> now, bool silent) {
  State& state = hosts_[host];
  state.now = std::move(now);
  state.silent = silent;
  if (state.files.empty()) return;
  WarnUnless(WriteFiles(host));
  WarnUnless(SwapFile(run_.Snapshot(*state.now->name), WriteSnapshot(*state.now)));
  WarnUnless(UpdateSwitch(host));
}

void HostSet::SetFaults(std::size_t wire, const Faults& faults) {
  faults_[wire] = faults;
  for (std::size_t host = 0; host < hosts_.size(); ++host) WarnUnless(UpdateSwitch(host));
}

void HostSet::SetCounters(const std::map<std::size_t, HostCounters>& counters) {
  for (const auto& [host, own] : counters) {
    if (host >= hosts_.size()) continue;  // It stands for the peers on a real network.
    State& state = hosts_[host];
    if (std::exchange(state.counters, own) != own && !state.files.empty())
      WarnUnless(WriteFiles(host));
  }
}

void HostSet::WarnUnless(const Result<void>& outcome) const {
  if (!outcome) warn_(outcome.error());
}

Result<void> CheckIsolation(const Description& description, const std::filesystem::path& scratch) {
  constexpr std::string_view kPassed = "passed";
  Pipe verdict = PORTCAP_TRY(MakePipe());
  const pid_t child = fork();
  if (child < 0) return SystemError("start a process", errno);
  if (child == 0) {
    const Result<void> isolated = IsolateFirstHost(description, {scratch});
    std::ignore =
        WriteAll(verdict.writer.get(), isolated ? kPassed : isolated.error().cause, "a pipe");
    _exit(0);
  }
  verdict.writer = {};
  const std::string cause = PORTCAP_TRY(ReadAll(verdict.reader.get(), "a pipe"));
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  if (cause == kPassed) return {};
  return Error{ErrorCode::kUnavailable, cause.empty() ? "a sandbox forbids namespaces" : cause};
}

}  // namespace portcap::fabric::host
