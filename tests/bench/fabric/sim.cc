// Bulk data between two processes. Run it under `portcap sim`, on the built-in fabric.

#include <chrono>
#include <cstdlib>
#include <ctime>
#include <thread>

#include "portcap/addr/simulated.h"
#include "portcap/base/environment.h"
#include "portcap/consumer/connect.h"
#include "portcap/consumer/listener.h"
#include "portcap/tests/bench/contest.h"
#include "portcap/tests/bench/fabric/sockets.h"

namespace portcap::bench {
namespace {

constexpr std::size_t kBlock = 64 << 10;
constexpr int kBlocks = 20'000;
constexpr int kInFlight = 64;

// Each turn sends one block again and again, whose every byte is the turn's number.
struct Order {
  bool by_tcp = false;
  std::byte filling{};
};

// The target makes no RDMA call while the writes come.
Result<void> BeTarget(const TcpListener& tcp, const Fd& writer) {
  setenv(kHostVariable, "b", 1);  // NOLINT(concurrency-mt-unsafe): it has no other thread yet.
  Listener listener = PORTCAP_TRY(Listener::Open(":7471"));
  PORTCAP_TRY(Send(writer, BytesOf(true)));
  const Fd stream = PORTCAP_TRY(tcp.Accept());
  Connection connection = PORTCAP_TRY(PORTCAP_TRY(listener.AwaitRequest()).Accept());
  const Buffer block(kBlock, Access::kWrite);
  PORTCAP_TRY(Send(writer, BytesOf(PORTCAP_TRY(connection.Expose(block)))));

  while (const Result<Order> order = Receive<Order>(writer)) {
    for (int i = 0; order->by_tcp && i < kBlocks; ++i) PORTCAP_TRY(Receive(stream, block.bytes()));
    const bool right = std::ranges::count(block.bytes(), order->filling) == kBlock;
    PORTCAP_TRY(Send(writer, BytesOf(right)));
  }
  return {};
}

class Writer {
 public:
  static Result<Writer> Start(std::string_view address) {
    const TcpListener tcp = PORTCAP_TRY(TcpListener::Open());
    auto target = PORTCAP_TRY(Helper::Start(std::bind_front(BeTarget, std::cref(tcp))));
    PORTCAP_TRY(Receive<bool>(target->socket()));
    Fd stream = PORTCAP_TRY(tcp.Connect());
    Connection connection = PORTCAP_TRY(Connect(address));
    const auto place = PORTCAP_TRY(Receive<RemoteAddress>(target->socket()));
    return Writer{std::move(target), std::move(stream), std::move(connection), place};
  }

  Result<double> ByRdma() {
    const Order order = NextOrder(false);
    const Stopwatch watch;
    for (int i = 0; i < kBlocks + kInFlight; ++i) {
      if (i >= kInFlight) PORTCAP_TRY(connection.AwaitCompletion());
      if (i < kBlocks) PORTCAP_TRY(connection.PostWrite(block, place));
    }
    PORTCAP_TRY(Send(target->socket(), BytesOf(order)));
    return Finish(watch);
  }

  Result<double> ByTcp() {
    const Order order = NextOrder(true);
    const Stopwatch watch;
    PORTCAP_TRY(Send(target->socket(), BytesOf(order)));
    for (int i = 0; i < kBlocks; ++i) PORTCAP_TRY(Send(stream, block.bytes()));
    return Finish(watch);
  }

  std::unique_ptr<Helper> target;
  Fd stream;
  Connection connection;
  RemoteAddress place;
  Buffer block{kBlock};
  std::uint8_t turns = 0;

 private:
  Order NextOrder(bool by_tcp) {
    std::ranges::fill(block.bytes(), std::byte{++turns});
    return {by_tcp, std::byte{turns}};
  }

  Result<double> Finish(const Stopwatch& watch) const {
    if (PORTCAP_TRY(Receive<bool>(target->socket()))) return watch.Microseconds() / kBlocks;
    return Error{ErrorCode::kWrongResult, "the target's block is not the one that was sent",
                 "run the fabric's tests"};
  }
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
Result<double> Idle(const Writer& writer) {
  const std::initializer_list<pid_t> watched{getppid(), writer.target->pid()};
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
    Writer writer = PORTCAP_TRY(Writer::Start(address));
    PORTCAP_TRY(Play({.work = fmt::format("`sim`: 64 KiB RDMA WRITE, {}", name),
                      .unit = "µs each",
                      .ours = std::bind_front(&Writer::ByRdma, &writer),
                      .peer = "TCP on loopback",
                      .theirs = std::bind_front(&Writer::ByTcp, &writer),
                      .target = 1}));
  }
  const Writer writer = PORTCAP_TRY(Writer::Start("192.0.2.2:7471"));
  return Play({.work = "`sim`: the hub and a connected process, idle",
               .unit = "µs of CPU in 1 s",
               .ours = [&] { return Idle(writer); },
               .target = 0,
               .turns = 3});
}

const bool kSimRegistered = Register("sim", Run);

}  // namespace
}  // namespace portcap::bench
