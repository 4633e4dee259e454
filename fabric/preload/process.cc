#include "portcap/fabric/preload/process.h"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>

#include "portcap/addr/simulated.h"
#include "portcap/addr/snapshot.h"
#include "portcap/base/blocking_io.h"
#include "portcap/base/environment.h"
#include "portcap/base/file.h"
#include "portcap/base/printable.h"
#include "portcap/base/text.h"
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
constinit bool complained = false;             // Guarded by attaching.
constinit std::atomic<const Attached*> attached = nullptr;
constinit std::atomic<const NatTable*> addresses = nullptr;

constinit verbs::UnmapLog unmap_log;
constinit std::atomic<bool> logs_unmaps = false;

[[gnu::destructor]] void BeforeExit() {
  if (const Attached* now = attached) now->driver->BeforeExit();
}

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
  Fd socket = PORTCAP_TRY(ConnectToHub(RunDirectory().Socket()));
  auto attachment = PORTCAP_TRY(Attachment::Open(std::move(socket), GetEnv(kHostVariable)));
  logs_unmaps = true;
  verbs::OnDriverTableCall(ExitOnUnknownVerb);
  auto driver = PORTCAP_TRY(verbs::Driver::Start(attachment->uplink(), &unmap_log));
  return Attached{std::move(attachment), std::move(driver)};
}

// The program can report only "No such device".
void PrintError(const Error& error) {
  if (std::exchange(complained, true)) return;
  const std::string text = fmt::format("portcap sim: {} cannot attach: {}\nremedy: {}\n",
                                       program_invocation_short_name, error.cause, error.remedy);
  (void)WriteAll(STDERR_FILENO, Printable(text, "\n"), "a note");
}

}  // namespace

Directory RunDirectory() { return {std::filesystem::path(OwnPath()).parent_path()}; }

bool OnRealNetwork() { return std::string_view(OwnPath()).ends_with(kRealNetworkLibraryName); }

const NatTable* Addresses() {
  if (const NatTable* table = addresses) return table;
  const NoCancel no_cancel;
  Result<NatTable> parsed = NatTable::Parse(ReadFile(RunDirectory().Addresses()).value_or(""));
  if (!parsed) return nullptr;
  auto table = std::make_unique<const NatTable>(*std::move(parsed));
  const NatTable* earlier = nullptr;
  return addresses.compare_exchange_strong(earlier, table.get()) ? table.release() : earlier;
}

std::string HostName(const NatTable& table) {
  if (const Attached* now = attached) return *now->attachment->uplink()->host()->name;
  const std::string name = GetEnv(kHostVariable);
  return name.empty() ? table.first_host() : name;
}

const Attached* Attach() {
  if (const Attached* now = attached) return now;
  const NoCancel no_cancel;
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_atfork(BeforeFork, AfterFork, AfterForkInChild); });

  const std::scoped_lock lock(attaching);
  if (const Attached* now = attached) return now;
  Result<Attached> made = Connect();
  if (!made) {
    PrintError(made.error());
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
  const NatTable* table = Addresses();
  if (table == nullptr) return SystemError("find the fabric", ENODEV);
  const std::filesystem::path path = RunDirectory().Snapshot(HostName(*table));
  const std::string snapshot = PORTCAP_TRY(ReadFile(path));
  return std::make_shared<const Host>(PORTCAP_TRY(ReadSnapshot(snapshot, path.native())));
}

std::mutex& ForkSafeMutex() { return fork_safe; }

}  // namespace portcap::fabric::preload
