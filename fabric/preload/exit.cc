// The end of a process, which takes longer than on hardware: its last packets have to leave.

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "portcap/fabric/no_cancel.h"
#include "portcap/fabric/preload/process.h"
#include "portcap/fabric/preload/symbols.h"

namespace portcap::fabric::preload {
namespace {

// A child of fork or vfork may see or set these too.
constinit std::atomic<pid_t> exiting_process = 0;
constinit std::atomic<pid_t> exiting_thread = 0;

[[gnu::destructor]] void FlushAtExit() {
  const Attached* now = IfAttached();
  if (now == nullptr) return;
  exiting_thread = gettid();
  exiting_process = getpid();
  now->driver->BeforeExit();
}

// Not for ever, since a later destructor may wait for this thread.
void LetEarlierExitFinish() {
  if (exiting_process != getpid() || exiting_thread == gettid()) return;
  const NoCancel no_cancel;
  std::this_thread::sleep_for(std::chrono::seconds(5));
}

}  // namespace
}  // namespace portcap::fabric::preload

// Other threads run during that time, and some, like rping's, exit with an error on finding that
// the main thread has freed what they use. The first call decides the status, as in glibc 2.41.
extern "C" void exit(int status) noexcept {
  portcap::fabric::preload::LetEarlierExitFinish();
  PORTCAP_REAL(exit)(status);
  __builtin_unreachable();
}
