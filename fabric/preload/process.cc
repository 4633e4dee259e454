#include "portcap/fabric/preload/process.h"

#include <fmt/core.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <atomic>

#include "portcap/addr/simulated.h"
#include "portcap/addr/snapshot.h"
#include "portcap/base/blocking_io.h"
#include "portcap/base/environment.h"
#include "portcap/base/file.h"
#include "portcap/base/printable.h"
#include "portcap/base/text.h"
#include "portcap/fabric/host/request.h"
#include "portcap/fabric/preload/start.h"
#include "portcap/fabric/preload/symbols.h"
#include "portcap/fabric/preload/unknown_verbs.h"
#include "portcap/fabric/verbs/driver_table.h"

namespace portcap::fabric::preload {
namespace {

// Attaching opens and closes files, so it takes these two in this order.
constinit std::mutex attaching;
constinit std::mutex fork_safe;

struct Generation : Attached {
  const Generation* parents = nullptr;  // So that a leak checker can still reach it.
};

constinit const Generation* newest = nullptr;  // Guarded by attaching.
constinit std::atomic<bool> complained = false;
constinit std::atomic<const Attached*> attached = nullptr;
constinit std::atomic<const NatTable*> addresses = nullptr;
constinit std::atomic<const host::HostsFile*> names = nullptr;

constinit verbs::UnmapLog unmap_log;
constinit std::atomic<bool> logs_unmaps = false;

void BeforeFork() {
  attaching.lock();
  fork_safe.lock();
}

void AfterFork() {
  fork_safe.unlock();
  attaching.unlock();
}

void AfterForkInChild() {
  const Attached* parents = attached.exchange(nullptr);
  AfterFork();
  if (parents != nullptr) parents->attachment->Disown();
}

Result<Attached> Connect() {
  Fd socket = PORTCAP_TRY(ConnectToHub(RunDirectory().HubSocket()));
  auto attachment = PORTCAP_TRY(Attachment::Open(std::move(socket), HostName()));
  logs_unmaps = true;
  verbs::OnDriverTableCall(ExitOnUnknownVerb);
  auto driver = PORTCAP_TRY(verbs::Driver::Start(attachment->uplink(), &unmap_log));
  return Attached{std::move(attachment), std::move(driver)};
}

// Makes `slot` hold what `parse` makes of a file of the run.
template <typename T, typename Parse>
const T* ReadOnce(std::atomic<const T*>& slot,
                  std::filesystem::path (host::Directory::*file)() const, Parse parse) {
  if (const T* known = slot) return known;
  const NoCancel no_cancel;
  const Result<std::string> text = ReadFile((RunDirectory().*file)());
  if (!text) return nullptr;
  Result<T> parsed = parse(*text);
  if (!parsed) return nullptr;
  auto fresh = std::make_unique<const T>(*std::move(parsed));
  const T* earlier = nullptr;
  return slot.compare_exchange_strong(earlier, fresh.get()) ? fresh.release() : earlier;
}

}  // namespace

host::Directory RunDirectory() { return {std::filesystem::path(OwnPath()).parent_path()}; }

host::Networking RunNetworking() { return host::NetworkingOf(OwnPath()); }

const NatTable* Addresses() {
  return ReadOnce(addresses, &host::Directory::Addresses, NatTable::Parse);
}

const host::HostsFile* HostNames() {
  return ReadOnce(names, &host::Directory::Names,
                  [](std::string_view text) { return host::HostsFile(text); });
}

std::string HostName() {
  StartOnHost();
  if (const Attached* now = attached) return *now->attachment->uplink()->host()->name;
  if (std::string name = GetEnv(kHostVariable); !name.empty()) return name;
  const host::HostsFile* all = HostNames();
  if (all == nullptr) return "";
  const host::HostsFile::Entry* own = all->Find(HostOfNamespaces());
  return (own != nullptr ? own : all->At(0))->name;
}

std::string HostOfNamespaces() {
  utsname system{};
  if (RunNetworking() == host::Networking::kIsolated) PORTCAP_REAL(uname)(&system);
  return system.nodename;
}

// The program can report only "No such device".
void PrintError(std::string_view action, const Error& error) {
  if (complained.exchange(true)) return;
  const std::string text =
      fmt::format("portcap sim: {} cannot {}: {}\nremedy: {}\n", program_invocation_short_name,
                  action, error.cause, error.remedy);
  (void)WriteAll(STDERR_FILENO, Printable(text, "\n"), "a note");
}

const Attached* IfAttached() { return attached; }

const Attached* Attach() {
  if (const Attached* now = attached) return now;
  const NoCancel no_cancel;
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_atfork(BeforeFork, AfterFork, AfterForkInChild); });

  const std::scoped_lock lock(attaching);
  if (const Attached* now = attached) return now;
  Result<Attached> made = Connect();
  if (!made) {
    PrintError("attach", made.error());
    errno = ENODEV;
    return nullptr;
  }
  newest = new Generation{*std::move(made), newest};
  attached = newest;
  return newest;
}

verbs::UnmapLog* UnmapLogIfAttached() {
  return logs_unmaps.load(std::memory_order_relaxed) ? &unmap_log : nullptr;
}

std::optional<std::uint64_t> MemoryLockOf(std::string_view host) {
  const NoCancel no_cancel;
  return ParseDigits<std::uint64_t>(ReadFile(RunDirectory().MemoryLock(host)).value_or(""), 10);
}

Result<std::shared_ptr<const Host>> CurrentHost() {
  if (const Attached* now = attached) return now->attachment->uplink()->host();
  const NoCancel no_cancel;
  const std::string name = HostName();
  const std::filesystem::path path = RunDirectory().Snapshot(name);
  if (access(path.c_str(), F_OK) != 0)
    PORTCAP_TRY(Ask(RunDirectory(), host::Request::Kind::kFiles, name));
  const std::string snapshot = PORTCAP_TRY(ReadFile(path));
  return std::make_shared<const Host>(PORTCAP_TRY(ReadSnapshot(snapshot, path.native())));
}

std::mutex& ForkSafeMutex() { return fork_safe; }

}  // namespace portcap::fabric::preload
