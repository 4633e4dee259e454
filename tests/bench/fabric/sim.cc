// Bulk data between two processes. Run it under `portcap sim`, on the built-in fabric.

#include <chrono>
#include <cstdlib>
#include <ctime>
#include <thread>

#include "portcap/addr/simulated.h"
#include "portcap/base/environment.h"
#include "portcap/tests/bench/fabric/writer.h"

namespace portcap::bench {
namespace {

// A target on host b, and a writer that is connected to it.
struct Session {
  static Result<Session> Start(std::string_view address) {
    const TcpListener tcp = PORTCAP_TRY(TcpListener::Open());
    auto target = PORTCAP_TRY(Helper::Start([&](const Fd&) {
      setenv(kHostVariable, "b", 1);  // NOLINT(concurrency-mt-unsafe): it has no other thread yet.
      return BeTarget(tcp);
    }));
    return Session{std::move(target), PORTCAP_TRY(Writer::Start(tcp.address(), address))};
  }

  std::unique_ptr<Helper> target;
  Writer writer;
};

// Of all the threads of these processes.
Result<double> CpuMicroseconds(std::initializer_list<pid_t> processes) {
  double sum = 0;
  for (const pid_t process : processes) {
    clockid_t clock = 0;
    timespec used{};
    if (clock_getcpuclockid(process, &clock) != 0 || clock_gettime(clock, &used) != 0) {
      return SystemError("read a process's CPU time", ESRCH);
    }
    sum += static_cast<double>(used.tv_sec) * 1e6 + static_cast<double>(used.tv_nsec) / 1e3;
  }
  return sum;
}

// The hub is this process's parent.
Result<double> Idle(const Session& session) {
  const std::initializer_list<pid_t> watched{getppid(), session.target->pid()};
  const double before = PORTCAP_TRY(CpuMicroseconds(watched));
  std::this_thread::sleep_for(std::chrono::seconds(1));
  return PORTCAP_TRY(CpuMicroseconds(watched)) - before;
}

Result<void> Run() {
  if (GetEnv(kSimVariable).empty()) {
    return Error{ErrorCode::kInvalidArgument, "this suite is not under `portcap sim`",
                 "run: portcap sim -- PROGRAM sim"};
  }
  for (const auto& [name, address] :
       {std::pair{"InfiniBand", "192.0.2.2:7471"}, std::pair{"RoCE", "198.51.100.2:7471"},
        std::pair{"iWARP", "203.0.113.2:7471"}}) {
    Session session = PORTCAP_TRY(Session::Start(address));
    PORTCAP_TRY(session.writer.Compete(fmt::format("`sim`: 64 KiB RDMA WRITE, {}", name),
                                       "TCP on loopback", 1));
  }
  const Session session = PORTCAP_TRY(Session::Start("192.0.2.2:7471"));
  return Play({.work = "`sim`: the hub and a connected process, idle",
               .unit = "µs of CPU in 1 s",
               .ours = [&] { return Idle(session); },
               .target = 0,
               .turns = 3});
}

const bool kSimRegistered = Register("sim", Run);

}  // namespace
}  // namespace portcap::bench
