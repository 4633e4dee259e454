// Debian's perftest, and programs of many processes, each under a `portcap sim` of its own.

#include <netinet/tcp.h>

#include <array>
#include <cstring>
#include <vector>

#include "portcap/base/environment.h"
#include "portcap/base/file.h"
#include "portcap/base/process/process.h"
#include "portcap/tests/bench/contest.h"
#include "portcap/tests/bench/fabric/sockets.h"

namespace portcap::bench {
namespace {

constexpr std::size_t kLarge = 64 << 10;
constexpr std::size_t kSmall = 64;
constexpr int kCount = 50'000;

struct Transport {
  const char* name;
  const char* options;
  const char* server;
};

constexpr Transport kTransports[] = {{"InfiniBand", "-d mixed0 -i 1", "192.0.2.1"},
                                     {"RoCE", "-d mixed0 -i 2 -x 3", "198.51.100.1"},
                                     {"iWARP", "-d iwarp0 -R", "203.0.113.1"}};

Result<std::string> RunSim(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {GetEnv("PORTCAP"), "sim"});
  const ProcessResult run = PORTCAP_TRY(RunProcess(
      {.argv = arguments, .streams = OutputCapture::kSeparate}, std::chrono::minutes(5)));
  if (run.status == 0) return run.output;
  return Error{ErrorCode::kWrongResult, "a run failed: " + run.errors, "run the fabric's tests"};
}

Result<std::string> RunPair(const Transport& transport, std::string_view program,
                            std::size_t size) {
  const std::string command =
      fmt::format("{} -F {} -s {} -n {}", program, transport.options, size, kCount);
  return RunSim(
      {"--server", command + " >/dev/null", "--client", command + " " + transport.server});
}

Result<double> WriteBandwidth(const Transport& transport) {
  const std::string output = PORTCAP_TRY(RunPair(transport, "ib_write_bw", kLarge));
  return 1 / PORTCAP_TRY(NumberIn(output, std::to_string(kLarge), 4));  // Millions in a second.
}

Result<double> SendLatency(const Transport& transport) {
  const std::string output = PORTCAP_TRY(RunPair(transport, "ib_send_lat", kSmall));
  return NumberIn(output, std::to_string(kSmall), 5);  // The mean.
}

// Of all the client's threads. The difference of two runs leaves out its start and its end.
Result<double> CallsForEachMessage() {
  std::array<double, 2> calls{};
  for (const std::size_t runs : {1U, 2U}) {
    const std::string command = fmt::format("ib_send_lat -F -d mixed0 -s 64 -n {}", runs * 500'000);
    const std::string output = PORTCAP_TRY(
        RunSim({"--server", command + " >/dev/null", "--client",
                "strace -f -c -U name,calls " + command + " 192.0.2.1 2>&1 >/dev/null"}));
    calls.at(runs - 1) = PORTCAP_TRY(NumberIn(output, "total", 1));
  }
  return (calls[1] - calls[0]) / 500'000;
}

// To another process, which answers each block or only the last.
Result<double> ByTcp(std::size_t size, bool answers_each) {
  const TcpListener listener = PORTCAP_TRY(TcpListener::Open());
  Bytes block(size);
  const auto exchange = [&](const Fd& socket, bool sends) -> Result<void> {
    const int no_delay = answers_each ? 1 : 0;
    setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &no_delay, sizeof no_delay);
    for (int i = 1; i <= kCount; ++i) {
      PORTCAP_TRY(sends ? Send(socket, block) : Receive(socket, block));
      if (answers_each || i == kCount)
        PORTCAP_TRY(sends ? Receive(socket, block) : Send(socket, block));
    }
    return {};
  };
  const auto peer = PORTCAP_TRY(Helper::Start(
      [&](const Fd&) -> Result<void> { return exchange(PORTCAP_TRY(listener.Accept()), false); }));
  const Fd socket = PORTCAP_TRY(ConnectTcp(listener.address()));
  const Stopwatch watch;
  PORTCAP_TRY(exchange(socket, true));
  return watch.Microseconds() / kCount / (answers_each ? 2 : 1);
}

Result<double> ByMemcpy() {
  const Bytes from(kLarge);
  Bytes to(kLarge);
  void* (*volatile const copy)(void*, const void*, std::size_t) = std::memcpy;
  const Stopwatch watch;
  for (int i = 0; i < kCount; ++i) copy(to.data(), from.data(), kLarge);
  return watch.Microseconds() / kCount;
}

Result<void> RunPerftest() {
  for (const Transport& transport : kTransports) {
    PORTCAP_TRY(Play({.work = fmt::format("`ib_write_bw`, 64 KiB, {}", transport.name),
                      .unit = "µs each",
                      .ours = std::bind_front(WriteBandwidth, transport),
                      .peer = "TCP on loopback",
                      .theirs = std::bind_front(ByTcp, kLarge, false),
                      .target = 1.5,
                      .turns = 5}));
    PORTCAP_TRY(Play({.work = fmt::format("`ib_send_lat`, 64 bytes, {}", transport.name),
                      .unit = "µs one way",
                      .ours = std::bind_front(SendLatency, transport),
                      .peer = "TCP on loopback",
                      .theirs = std::bind_front(ByTcp, kSmall, true),
                      .target = 3,
                      .turns = 5}));
  }
  PORTCAP_TRY(Play({.work = "`ib_send_lat`, 64 bytes, InfiniBand",
                    .unit = "system calls each",
                    .ours = CallsForEachMessage,
                    .turns = 1}));
  return Play({.work = "`ib_write_bw`, 64 KiB, InfiniBand",
               .unit = "µs each",
               .ours = std::bind_front(WriteBandwidth, kTransports[0]),
               .peer = "`memcpy`",
               .theirs = ByMemcpy,
               .turns = 5});
}

Turn Workload(std::vector<std::string> arguments, std::size_t place) {
  arguments.insert(arguments.begin(), {"--", "bazel-bin/tests/sim/workload/workload"});
  return [=]() -> Result<double> { return NumberIn(PORTCAP_TRY(RunSim(arguments)), "", place); };
}

Result<double> StartOfThousandHosts() {
  const TemporaryDirectory directory = PORTCAP_TRY(TemporaryDirectory::CreateIn("/tmp"));
  std::string fabric = "format = 1\n";
  for (int i = 0; i < 1000; ++i) {
    fabric += fmt::format(R"([[host]]
name = "n{0}"
port = [{{ name = "mixed0/1", protocol = "infiniband", addresses = ["10.1.{1}.{2}/16"] }},
        {{ name = "mixed0/2", protocol = "roce", addresses = ["10.2.{1}.{2}/16"] }},
        {{ name = "iwarp0/1", protocol = "iwarp", addresses = ["10.3.{1}.{2}/16"] }}]
)",
                          i, i / 250, 1 + (i % 250));
  }
  PORTCAP_TRY(ReplaceFile(directory.path() / "fabric.toml", fabric));
  const Stopwatch watch;
  PORTCAP_TRY(RunSim(
      {"--fabric", directory.path() / "fabric.toml", "--host", "n999", "--", "ibv_devices"}));
  return watch.Microseconds() / 1000;
}

Result<void> RunScale() {
  for (const auto& [unit, place] :
       {std::pair("µs for each pair", 0U), std::pair("KiB for each pair", 2U)}) {
    PORTCAP_TRY(Play({.work = "256 processes, all to all",
                      .unit = unit,
                      .ours = Workload({"exchange", "roce", "256", "2", "4096"}, place),
                      .peer = "16 processes",
                      .theirs = Workload({"exchange", "roce", "16", "2", "4096"}, place),
                      .target = 1,
                      .turns = 3}));
  }
  PORTCAP_TRY(Play({.work = "1,000 QPs of one process, each with a WRITE of 512 KiB",
                    .unit = "KiB in all",
                    .ours = Workload({"many-qps", "roce", "1000", "524288"}, 0),
                    .target = 300'000,
                    .turns = 1}));
  return Play({.work = "`ibv_devices` on a fabric of 1,000 hosts with three ports each",
               .unit = "ms",
               .ours = StartOfThousandHosts,
               .target = 1000});
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it misses an aggregate's destructor.

const bool kPerftestRegistered = Register("perftest", RunPerftest) && Register("scale", RunScale);

}  // namespace
}  // namespace portcap::bench
