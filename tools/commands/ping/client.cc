#include <fmt/core.h>

#include "portcap/tools/commands/ping/ping.h"
#include "portcap/tools/commands/ping/protocol.h"

namespace portcap::ping {
namespace {

ConnectError NotAServer(const Endpoint& peer, const Error& why) {
  return {
      {.code = why.code,
       .cause = fmt::format("connected to {}, but it does not answer as `portcap ping` does: {}",
                            peer.ToString(), why.cause),
       .remedy = "run `portcap ping --listen` there; if it is running, check the MTUs on the way",
       .os_error = why.os_error}};
}

struct Client {
  Connection& connection;
  Duration timeout;
  Buffer control;  // The server's messages. Ours go from `payload`.
  Buffer payload;
  Buffer sink;
  Welcome welcome;

  Result<void> Complete(int requests) const {
    for (int i = 0; i < requests; ++i) PORTCAP_TRY(connection.AwaitCompletion(timeout));
    return {};
  }

  Result<void> Exchange(Slice message) const {
    PORTCAP_TRY(connection.PostReceive(control));
    PORTCAP_TRY(connection.PostSend(message));
    return Complete(2);
  }

  // A first use would count towards the timings.
  Result<void> Register() const {
    PORTCAP_TRY(connection.Register(payload));
    return connection.Register(sink, /*read_sink=*/true);
  }

  Result<void> Greet(std::uint32_t rounds) {
    const Hello hello{.payload_size = htobe32(static_cast<std::uint32_t>(payload.bytes().size())),
                      .rounds = htobe32(rounds)};
    const Buffer message(sizeof hello);
    std::ranges::copy(BytesOf(hello), message.bytes().begin());
    PORTCAP_TRY(Exchange(message));
    welcome = Load<Welcome>(control.bytes());
    if (welcome.magic == kMagic) return {};
    return Error{.code = ErrorCode::kWrongResult, .cause = "its first message is foreign"};
  }

  Result<Duration> Write(std::uint32_t round) const {
    Fill(payload.bytes(), round, Operation::kWrite);
    const Deadline stopwatch(kForever);
    PORTCAP_TRY(connection.PostWrite(
        payload, {be64toh(welcome.writable_address), be32toh(welcome.writable_key)}));
    PORTCAP_TRY(Complete(1));
    return stopwatch.Elapsed();
  }

  Result<Duration> Send(std::uint32_t round) const {
    Fill(payload.bytes(), round, Operation::kSend);
    const Deadline stopwatch(kForever);
    PORTCAP_TRY(Exchange(payload));
    const Duration elapsed = stopwatch.Elapsed();
    const auto verdict = Load<Verdict>(control.bytes());
    if (be32toh(verdict.round) != round || verdict.send_intact == 0) return Corrupt("SEND", round);
    if (verdict.write_intact == 0) return Corrupt("RDMA WRITE", round);
    return elapsed;
  }

  Result<Duration> Read(std::uint32_t round) const {
    const Deadline stopwatch(kForever);
    PORTCAP_TRY(connection.PostRead(
        sink, {be64toh(welcome.readable_address), be32toh(welcome.readable_key)}));
    PORTCAP_TRY(Complete(1));
    const Duration elapsed = stopwatch.Elapsed();
    if (!IsIntact(sink.bytes(), round, Operation::kRead)) return Corrupt("RDMA READ", round);
    return elapsed;
  }
};

}  // namespace

Error Corrupt(std::string_view operation, std::uint32_t round) {
  return {
      .code = ErrorCode::kWrongResult,
      .cause = fmt::format("the data of the {} in round {} arrived changed", operation, round + 1),
      .remedy = "check the error counters of both ports, and their drivers and firmware"};
}

Result<ClientReport, ConnectError> RunClient(std::span<const Endpoint> candidates,
                                             const ClientOptions& options,
                                             const Environment& environment) {
  const Deadline stopwatch(kForever);
  Connection connection = PORTCAP_TRY(
      Connect(candidates, {.timeout = options.timeout, .source = options.source}, environment));
  ClientReport report{
      .path = connection.path(), .peer = connection.peer(), .connect = stopwatch.Elapsed()};

  Client client{connection, options.timeout, Buffer(sizeof(Welcome)), Buffer(options.payload_size),
                Buffer(options.payload_size)};
  PORTCAP_TRY(client.Register());
  if (const Result<void> greeted = client.Greet(options.rounds); !greeted) {
    return NotAServer(report.peer, greeted.error());
  }
  for (std::uint32_t round = 0; round < options.rounds; ++round) {
    report.write.push_back(PORTCAP_TRY(client.Write(round)));
    report.send.push_back(PORTCAP_TRY(client.Send(round)));
    report.read.push_back(PORTCAP_TRY(client.Read(round)));
  }
  PORTCAP_TRY(connection.Disconnect(options.timeout));
  return report;
}

}  // namespace portcap::ping
