#pragma once

#include <cerrno>
#include <memory>
#include <mutex>
#include <string>

#include "portcap/fabric/host/directory.h"
#include "portcap/fabric/host/hosts_file.h"
#include "portcap/fabric/hub/attachment.h"
#include "portcap/fabric/no_cancel.h"
#include "portcap/fabric/preload/nat_table.h"
#include "portcap/fabric/verbs/driver.h"

// What the library keeps for the whole process. Each part is made on first use, and never
// destroyed, since other threads may be using it while the program exits. All is thread-safe.
namespace portcap::fabric::preload {

host::Directory RunDirectory();
host::Networking RunNetworking();

// These two are null once the run has ended and its directory has gone, unless they were read
// before.
const NatTable* Addresses();
const host::HostsFile* HostNames();

// The host that the process is on, or would be on if it attached now.
std::string HostName();

// The host whose namespaces the process is in. Empty unless hosts are isolated.
std::string HostOfNamespaces();

// Says on stderr, once, why the process cannot `action`.
void PrintError(std::string_view action, const Error& error);

struct Attached {
  std::shared_ptr<Attachment> attachment;
  std::shared_ptr<verbs::Driver> driver;
};

// A forked child attaches afresh. On failure this gives null, sets errno, and says why on stderr.
const Attached* Attach();

// Null until then.
const Attached* IfAttached();

// Null until the process first attaches. It takes no lock.
verbs::UnmapLog* UnmapLogIfAttached();

// Empty if that host has no limit.
std::optional<std::uint64_t> MemoryLockOf(std::string_view host);

// As it is now. This does not attach.
Result<std::shared_ptr<const Host>> CurrentHost();

// For brief use. It is never held across a fork.
std::mutex& ForkSafeMutex();

// As a system call fails.
inline int FailWith(int os_error) {
  errno = os_error;
  return -1;
}

}  // namespace portcap::fabric::preload
