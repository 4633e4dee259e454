#include "portcap/tools/lab/server_watch.h"

#include <algorithm>
#include <csignal>
#include <thread>

#include "portcap/tools/lab/listeners.h"
#include "portcap/tools/lab/process_tree.h"

namespace portcap::lab {
namespace {

constexpr Duration kMoment = std::chrono::milliseconds(100);

// For a server that shows no sign that its TCP listener has to do with RDMA.
constexpr Duration kLongIdle = std::chrono::seconds(5);

bool HasDeviceOpen(pid_t process) {
  return std::ranges::any_of(OpenFilesOf(process), [](const std::string& file) {
    return file.starts_with("/dev/infiniband/");
  });
}

std::set<std::string> TcpListenersOf(const std::vector<pid_t>& processes) {
  std::set<std::string> listeners;
  std::set<std::string> networks;
  for (const pid_t process : processes) {
    if (networks.insert(NetworkNamespaceOf(process)).second) listeners.merge(TcpListeners(process));
  }
  return listeners;
}

}  // namespace

// One line, so that bash's messages keep the command's line numbers. A background job may also die
// of SIGPIPE, once its reader has stopped.
std::string AsDaemon(const std::string& command) {
  return "trap 'status=$?; for job in $(jobs -p); do wait $job; ended=$?; "
         "case $ended in 0 | 141 | 143) ;; *) status=$ended ;; esac; done; exit $status' TERM; " +
         command;
}

// Bash loses the status of a child that ends just as a signal interrupts `wait`, so the others are
// signalled only once the root has taken its signal.
void TerminateDaemon(pid_t root) {
  const std::vector<pid_t> processes = ProcessTree(root);
  kill(root, SIGTERM);
  const Deadline deadline(std::chrono::seconds(1));
  while (IsBusy(root) && !deadline.Passed())
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  for (const pid_t process : processes) {
    if (process != root) kill(process, SIGTERM);
  }
}

bool StoppedCleanly(int status) { return status == 0 || status == 128 + SIGTERM; }

RdmaProbe KernelProbe() {
  return {[earlier = RdmaListeners()] { return !std::ranges::includes(earlier, RdmaListeners()); },
          HasDeviceOpen};
}

ServerWatch::ServerWatch(RdmaProbe probe)
    : probe_(std::move(probe)), earlier_tcp_listeners_(TcpListeners()) {}

bool ServerWatch::IsReady(pid_t root) {
  if (probe_.has_listener()) {
    idle_since_.reset();
    return true;
  }
  std::set<std::string> listeners = TcpListeners();
  // Spares an emulated CPU the walk through /proc.
  const bool look =
      probe_.own_networks || !std::ranges::includes(earlier_tcp_listeners_, listeners);
  const std::vector<pid_t> processes = look ? ProcessTree(root) : std::vector<pid_t>();
  if (probe_.own_networks) listeners = TcpListenersOf(processes);

  listens_on_tcp_ = false;
  bool awaits_rdma_peer = false;
  for (const pid_t process : processes) {
    const auto listens = [&](const std::string& file) { return listeners.contains(file); };
    if (std::ranges::none_of(OpenFilesOf(process), listens)) continue;
    listens_on_tcp_ = true;
    if (probe_.has_device_open(process) && WaitsForSocket(process)) awaits_rdma_peer = true;
  }
  if (!listens_on_tcp_) idle_since_.reset();
  return listens_on_tcp_ && IdleFor(awaits_rdma_peer ? kMoment : kLongIdle, processes);
}

bool ServerWatch::HasSettled(pid_t root) { return IdleFor(kMoment, ProcessTree(root)); }

// After a true answer, the next wait starts afresh.
bool ServerWatch::IdleFor(Duration duration, const std::vector<pid_t>& processes) {
  if (std::ranges::any_of(processes, IsBusy)) {
    idle_since_.reset();
    return false;
  }
  if (!idle_since_) idle_since_.emplace(kForever);
  if (idle_since_->Elapsed() < duration) return false;
  idle_since_.reset();
  return true;
}

}  // namespace portcap::lab
