#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "portcap/addr/host.h"
#include "portcap/base/latch.h"
#include "portcap/base/result.h"
#include "portcap/capabilities/read_table.h"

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
};

// The calling thread's network namespace, read afresh each time. Pass MakeVerbsProbe to include
// what only libibverbs knows.
std::unique_ptr<HostSource> LiveHostSource(std::function<VerbsProbe()> make_probe,
                                           Duration device_timeout = kDeviceTimeout);

std::unique_ptr<HostSource> FixedHostSource(Host host);

// `root` holds a captured sys/, which has no addresses or routes.
Result<Host> ReadSysroot(const std::filesystem::path& root,
                         Duration device_timeout = kDeviceTimeout);

}  // namespace portcap
