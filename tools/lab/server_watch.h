#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "portcap/base/clock.h"

// How `sim` and `matrix` treat the server of a pair.
namespace portcap::lab {

// How long a server has to end: after its client, or for a daemon after SIGTERM.
inline constexpr Duration kServerTimeout = std::chrono::seconds(20);

// How long one side may outlast the other's failure, and a busy daemon its client.
inline constexpr Duration kGrace = std::chrono::seconds(3);

// A bash command that runs `command`, but at SIGTERM waits for the programs that it has started and
// fails if one of them does. Plain bash would die first, and hide their statuses.
std::string AsDaemon(const std::string& command);

// Sends SIGTERM to each process of the ProcessTree of `root`. It may block for a second.
void TerminateDaemon(pid_t root);

// Whether a daemon that was sent SIGTERM ended well: with status 0, or by that signal.
bool StoppedCleanly(int status);

// What the machine's RDMA stack, real or simulated, knows of a server.
struct RdmaProbe {
  std::function<bool()> has_listener;
  std::function<bool(pid_t)> has_device_open;
  bool own_networks = false;  // Its processes are in other network namespaces than we are.
};

// Asks the kernel. Listeners that exist already do not count.
RdmaProbe KernelProbe();

// Judges from outside when a server is ready for its client. Make it before the server starts, and
// ask it every few tens of milliseconds. A server is the ProcessTree of `root`.
class ServerWatch {
 public:
  explicit ServerWatch(RdmaProbe probe);

  // True at once for an rdma_cm listener. A TCP listener may be the meeting point, as perftest's
  // is, or may serve something else, so it counts only once the server has gone idle.
  bool IsReady(pid_t root);

  // Whether IsReady last saw a TCP listener of the server's.
  bool listens_on_tcp() const { return listens_on_tcp_; }

  // Whether the server has had nothing to do for a moment.
  bool HasSettled(pid_t root);

 private:
  bool IdleFor(Duration duration, const std::vector<pid_t>& processes);

  const RdmaProbe probe_;
  const std::set<std::string> earlier_tcp_listeners_;
  bool listens_on_tcp_ = false;
  std::optional<Deadline> idle_since_;
};

}  // namespace portcap::lab
