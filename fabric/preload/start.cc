#include "portcap/fabric/preload/start.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "portcap/addr/simulated.h"
#include "portcap/base/environment.h"
#include "portcap/fabric/host/request.h"
#include "portcap/fabric/preload/process.h"
#include "portcap/fabric/preload/symbols.h"

namespace portcap::fabric::preload {
namespace {

Result<void> EnterHost(const std::string& name) {
  const host::Granted granted =
      PORTCAP_TRY(Ask(RunDirectory(), host::Request::Kind::kNamespaces, name));
  if (const int os_error = granted.namespaces->Enter()) {
    return Error{
        ErrorCode::kSystem, ErrnoText(os_error),
        "set PORTCAP_HOST before the process gives up its capabilities or enters a sandbox"};
  }
  return {};
}

// A launcher may have forwarded the variable from another host.
void UndoForwarding() {
  const std::optional<std::size_t> place = host::PinnedHost();
  const host::HostsFile* names = place ? HostNames() : nullptr;
  const host::HostsFile::Entry* pinned = names != nullptr ? names->At(*place) : nullptr;
  // bash has a setenv of its own, which does not work this early.
  if (pinned != nullptr) PORTCAP_REAL(setenv)(kHostVariable, pinned->name.c_str(), 1);
}

// portcap itself may be asking about another fabric.
void ReportUnknownHost(const std::string& name) {
  if (std::string_view(program_invocation_short_name) == "portcap") return;
  const Result<host::Granted> granted = Ask(RunDirectory(), host::Request::Kind::kFiles, name);
  if (!granted) PrintError("start on its host", granted.error());
}

[[gnu::constructor]] void BeforeMain() { StartOnHost(); }

}  // namespace

// A process that has named itself keeps its namespaces.
void StartOnHost() {
  static constinit std::atomic<bool> started = false;
  if (started.load(std::memory_order_relaxed) || started.exchange(true)) return;
  constexpr int kCannotRun = 126;
  UndoForwarding();
  const std::string now = HostOfNamespaces();
  const std::string wanted = GetEnv(kHostVariable);
  if (wanted.empty() || wanted == now) return;
  const host::HostsFile* names = HostNames();
  if (names == nullptr) return;
  if (names->Find(wanted) == nullptr) return ReportUnknownHost(wanted);
  if (names->Find(now) == nullptr) return;
  if (const Result<void> entered = EnterHost(wanted); !entered) {
    PrintError("start on host " + wanted, entered.error());
    _exit(kCannotRun);
  }
}

}  // namespace portcap::fabric::preload
