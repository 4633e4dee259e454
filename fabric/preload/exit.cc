// The end of a process, which takes longer than on hardware: its last packets have to leave.

#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "portcap/fabric/preload/process.h"
#include "portcap/fabric/preload/symbols.h"

namespace portcap::fabric::preload {
namespace {

constinit std::atomic<pid_t> exiting_thread = 0;

[[gnu::destructor]] void FlushAtExit() {
  const Attached* now = IfAttached();
  if (now == nullptr) return;
  exiting_thread = gettid();
  now->driver->BeforeExit();
}

// A forked child is not attached, and has its parent's value.
bool AnotherThreadIsExiting() {
  return exiting_thread != 0 && exiting_thread != gettid() && IfAttached() != nullptr;
}

}  // namespace
}  // namespace portcap::fabric::preload

// Other threads run during that time, and some, like rping's, exit with an error on finding that
// the main thread has freed what they use. The first call decides the status, as in glibc 2.41.
extern "C" void exit(int status) noexcept {
  while (portcap::fabric::preload::AnotherThreadIsExiting()) pause();
  PORTCAP_REAL(exit)(status);
  __builtin_unreachable();
}
