#pragma once

#include <filesystem>
#include <memory>

#include "portcap/addr/host.h"
#include "portcap/base/latch.h"
#include "portcap/base/result.h"
#include "portcap/capabilities/events.h"
#include "portcap/capabilities/read_table.h"
#include "portcap/capabilities/verbs_access.h"

namespace portcap {

// Where a Host comes from. Implementations are thread-safe.
class HostSource {
 public:
  virtual ~HostSource() = default;

  // The host as it is now. What is returned never changes, so a reader may keep it.
  virtual Result<std::shared_ptr<const Host>> Current() = 0;

  // Is set when the host next changes. Take it before calling Current(), so that no change falls
  // between the two. Null for a host that never changes.
  virtual Result<std::shared_ptr<const Latch>> NextChange() { return nullptr; }

  // What befell the ports between two answers of Current(). A source that remembers includes what
  // was undone in between, such as a port that went down and came back.
  virtual std::vector<PortEvent> EventsBetween(const std::shared_ptr<const Host>& before,
                                               const std::shared_ptr<const Host>& after) {
    return DiffPorts({before->table, before->links}, {after->table, after->links});
  }
};

// The calling thread's network namespace. Pass MakeVerbsProbe to include what only libibverbs
// knows.
//
// It is read afresh each time, unless someone holds a latch of NextChange(). Then a thread keeps a
// copy in step with the kernel, as docs/events.md describes. A forked child must take new latches.
std::unique_ptr<HostSource> LiveHostSource(VerbsAccess (*verbs)(),
                                           Duration device_timeout = kDeviceTimeout);

std::unique_ptr<HostSource> FixedHostSource(Host host);

// `root` holds a captured sys/, which has no addresses or routes.
Result<Host> ReadSysroot(const std::filesystem::path& root,
                         Duration device_timeout = kDeviceTimeout);

}  // namespace portcap
