// Connections through Connect and Listener, on a fabric in this process.

#include <malloc.h>

#include <fstream>
#include <future>
#include <vector>

#include "portcap/consumer/connect.h"
#include "portcap/consumer/listener.h"
#include "portcap/fabric/file/file.h"
#include "portcap/fabric/simulation/simulation.h"
#include "portcap/tests/bench/contest.h"
#include "portcap/tests/bench/fabric/sockets.h"

namespace portcap::bench {
namespace {

constexpr int kConnections = 4000;  // In a turn. TCP's backlog holds them all.

// One address has only 28,232 ephemeral port numbers for each that it calls.
constexpr std::uint16_t kListeningPorts = 8;

// Host b of the built-in fabric listens, and host a calls it.
class Pair {
 public:
  static Result<Pair> Start(std::string_view address, bool completion_channels) {
    auto simulation = PORTCAP_TRY(fabric::Simulation::Start(fabric::BuiltinFabric()));
    std::vector<Endpoint> doors;
    doors.reserve(kListeningPorts);
    for (std::uint16_t i = 0; i < kListeningPorts; ++i) {
      doors.push_back({*IpAddress::Parse(address), static_cast<std::uint16_t>(7471 + i)});
    }
    Listener listener =
        PORTCAP_TRY(Listener::Open(doors, PORTCAP_TRY(simulation.EnvironmentOn("b"))));
    Environment caller = PORTCAP_TRY(simulation.EnvironmentOn("a"));
    ConnectionOptions options;
    options.completion_channel = completion_channels;
    return Pair{std::move(simulation), std::move(caller), std::move(listener), std::move(doors),
                std::move(options)};
  }

  // Both ends, on this thread.
  Result<std::pair<Connection, Connection>> Meet(std::size_t door = 0) {
    PendingConnection calling = StartConnect(std::span(&doors[door], 1), options, caller);
    std::optional<Request> request;
    while (!request) {
      PORTCAP_TRY(calling.Poll());
      request = PORTCAP_TRY(listener.PollRequest());
    }
    PendingConnection answering = PORTCAP_TRY(std::move(*request).StartAccept(options));
    Connection client = PORTCAP_TRY(calling.Await());
    return std::pair(std::move(client), PORTCAP_TRY(answering.Await()));
  }

  Result<void> Call() const {
    PORTCAP_TRY(Connect(std::span(doors).first(1), options, caller));
    return {};
  }

  Result<void> Answer() {
    return PORTCAP_TRY(PORTCAP_TRY(listener.AwaitRequest(kDefaultTimeout)).Accept(options))
        .AwaitDisconnect();
  }

  fabric::Simulation simulation;
  Environment caller;
  Listener listener;
  std::vector<Endpoint> doors;
  ConnectionOptions options;
};

using Step = std::function<Result<void>()>;

// Runs each step on a thread of its own, once for each connection.
Result<double> TimeEach(const Step& step, const Step& beside = {}) {
  const auto repeat = [](const Step& each) -> Result<void> {
    for (int i = 0; i < kConnections; ++i) PORTCAP_TRY(each());
    return {};
  };
  const Stopwatch watch;
  std::future<Result<void>> other;
  if (beside) other = std::async(std::launch::async, repeat, beside);
  PORTCAP_TRY(repeat(step));
  if (beside) PORTCAP_TRY(other.get());
  return watch.Microseconds() / kConnections;
}

Result<void> AwaitEnd(const Fd& socket) {
  char byte = 0;
  if (read(socket.get(), &byte, 1) == 0) return {};
  return SystemError("see the caller close", errno);
}

// On both sides the caller closes first, and the other end sees that before it closes.
Result<double> OursOnOneThread(Pair& pair) {
  return TimeEach([&]() -> Result<void> {
    Connection server = PORTCAP_TRY(pair.Meet()).second;
    return server.AwaitDisconnect();
  });
}

Result<double> TcpOnOneThread() {
  const TcpListener listener = PORTCAP_TRY(TcpListener::Open());
  return TimeEach([&]() -> Result<void> {
    Fd client = PORTCAP_TRY(ConnectTcp(listener.address()));
    const Fd server = PORTCAP_TRY(listener.Accept());
    client = {};
    return AwaitEnd(server);
  });
}

Result<double> OursOnTwoThreads(Pair& pair) {
  return TimeEach([&] { return pair.Call(); }, [&] { return pair.Answer(); });
}

Result<double> TcpOnTwoThreads() {
  const TcpListener listener = PORTCAP_TRY(TcpListener::Open());
  const Step call = [&]() -> Result<void> {
    PORTCAP_TRY(ConnectTcp(listener.address()));
    return {};
  };
  return TimeEach(call, [&]() -> Result<void> { return AwaitEnd(PORTCAP_TRY(listener.Accept())); });
}

double ResidentKib() {
  double size = 0;
  double pages = 0;
  std::ifstream("/proc/self/statm") >> size >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / 1024;
}

// Of each connection, with both its ends and all that the fabric holds for it.
struct Cost {
  double kib = 0;
  double microseconds = 0;  // To make it, and later to close it.
};

Result<Cost> KeepAlive(std::size_t count) {
  Pair pair = PORTCAP_TRY(Pair::Start("192.0.2.2", /*completion_channels=*/false));
  malloc_trim(0);
  const double before = ResidentKib();
  const Stopwatch watch;
  std::vector<std::pair<Connection, Connection>> live;
  live.reserve(count);
  while (live.size() < count) live.push_back(PORTCAP_TRY(pair.Meet(live.size() % kListeningPorts)));
  const double kib = ResidentKib() - before;
  const fabric::Census counts = pair.simulation.TakeCensus();
  if (counts.qps != 2 * count || counts.ids != 2 * count + kListeningPorts) {
    return Error{ErrorCode::kWrongResult, "the fabric does not hold every connection",
                 "run the fabric's tests"};
  }
  live.clear();
  const auto share = static_cast<double>(count);
  return Cost{kib / share, watch.Microseconds() / share};
}

// In a new process, so that no turn lives on the memory that another has freed.
Turn Crowd(std::size_t count, double Cost::* figure) {
  return [=]() -> Result<double> {
    const auto helper = PORTCAP_TRY(Helper::Start([=](const Fd& parent) -> Result<void> {
      return Send(parent, BytesOf(PORTCAP_TRY(KeepAlive(count))));
    }));
    return PORTCAP_TRY(Receive<Cost>(helper->socket())).*figure;
  };
}

Result<void> RunChurn() {
  struct Kind {
    std::string_view name;
    std::string_view address;
    bool completion_channels = false;  // Each is a socket pair.
  };
  for (const Kind& kind :
       {Kind{"InfiniBand", "192.0.2.2"}, Kind{"RoCE", "198.51.100.2"}, Kind{"iWARP", "203.0.113.2"},
        Kind{"InfiniBand with completion channels", "192.0.2.2", true}}) {
    Pair pair = PORTCAP_TRY(Pair::Start(kind.address, kind.completion_channels));
    const auto play = [&](std::string_view threads, auto ours, const Turn& tcp) {
      return Play(
          {.work = fmt::format("In one process: connect and close, {}, {}", kind.name, threads),
           .unit = "µs each",
           .ours = std::bind_front(ours, std::ref(pair)),
           .peer = "TCP on loopback",
           .theirs = tcp,
           .target = 1});
    };
    PORTCAP_TRY(play("one thread", OursOnOneThread, TcpOnOneThread));
    PORTCAP_TRY(play("two threads", OursOnTwoThreads, TcpOnTwoThreads));
  }
  return {};
}

Result<void> RunCrowd() {
  PORTCAP_TRY(Play({.work = "In one process: 100,000 live connections, both ends",
                    .unit = "KiB each",
                    .ours = Crowd(100'000, &Cost::kib),
                    .target = 8,
                    .turns = 1}));
  return Play({.work = "In one process: making and closing 100,000",
               .unit = "µs each",
               .ours = Crowd(100'000, &Cost::microseconds),
               .peer = "10,000",
               .theirs = Crowd(10'000, &Cost::microseconds),
               .target = 0.8,
               .turns = 3});
}

const bool kRegistered = Register("in-process", []() -> Result<void> {
  PORTCAP_TRY(RunCrowd());
  return RunChurn();
});

}  // namespace
}  // namespace portcap::bench
