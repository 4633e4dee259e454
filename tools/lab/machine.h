#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "portcap/base/clock.h"
#include "portcap/base/names.h"
#include "portcap/base/process/process.h"
#include "portcap/base/result.h"

namespace portcap::lab {

enum class Task {
  kRun,          // Run a program to its end.
  kStartServer,  // Start one, and answer once it is ready or ends. There is one server at a time.
  kEndServer,    // Wait for the server to end; if it does not in time, end it.
  kStopDaemon,   // The same, but first let it finish its work and send it SIGTERM.
  kAwaitPort,    // Wait until the address argv[1] leads to the port argv[0]. Answers its GID index.
  kKernelLog,    // What the kernel has logged since this was last asked.
  kActivity,     // The name of the Activity of the device argv[0] since this was last asked.
  kStartSim,     // Run all that follows under a new `sim`, with a port of the protocol argv[0] on
                 // the interface argv[1]. Only a guest can.
};

constexpr auto NamesOf(Task) {
  using enum Task;
  return std::to_array<Named<Task>>({{kRun, "run"},
                                     {kStartServer, "start_server"},
                                     {kEndServer, "end_server"},
                                     {kStopDaemon, "stop_daemon"},
                                     {kAwaitPort, "await_port"},
                                     {kKernelLog, "kernel_log"},
                                     {kActivity, "activity"},
                                     {kStartSim, "start_sim"}});
}

struct Request {
  Task task = Task::kRun;
  std::vector<std::string> argv;
  Variables environment;
  Duration timeout{};
};

struct Response {
  std::optional<int> status;  // As a shell gives it. Empty if the time ran out.
  std::string output;
};

// Somewhere to run programs: this host, or a guest. Not thread-safe.
class Machine {
 public:
  virtual ~Machine() = default;

  // An error means that the machine itself crashed or hung, or that we were interrupted.
  virtual Result<Response> Call(const Request& request) = 0;
};

}  // namespace portcap::lab
