#include <fmt/core.h>

#include "portcap/tools/ping/ping.h"
#include "portcap/tools/ping/protocol.h"

namespace portcap::ping {
namespace {

Error Corrupt(std::string_view operation, std::uint32_t round) {
  return {
      .code = ErrorCode::kWrongResult,
      .cause = fmt::format("the data of the {} in round {} arrived changed", operation, round + 1),
      .remedy = "check the error counters of both ports, and their drivers and firmware"};
}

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

  Result<void> Exchange(ibv_sge message) const {
    PORTCAP_TRY(connection.queue_pair().PostReceive(control.Slice()));
    PORTCAP_TRY(connection.queue_pair().PostSend(message));
    return Complete(2);
  }

  Result<void> Greet() {
    const Hello hello{.payload_size = htobe32(payload.Slice().length)};
    const Buffer message = PORTCAP_TRY(connection.queue_pair().Allocate(sizeof hello));
    std::ranges::copy(BytesOf(hello), message.bytes().begin());
    PORTCAP_TRY(Exchange(message.Slice()));
    welcome = Load<Welcome>(control.bytes());
    if (welcome.magic == kMagic) return {};
    return Error{.code = ErrorCode::kWrongResult, .cause = "its first message is foreign"};
  }

  Result<Duration> Write(std::uint32_t round) const {
    Fill(payload.bytes(), round, Operation::kWrite);
    const Deadline stopwatch(kForever);
    PORTCAP_TRY(connection.queue_pair().PostWrite(
        payload.Slice(), {be64toh(welcome.writable_address), be32toh(welcome.writable_key)}));
    PORTCAP_TRY(Complete(1));
    return stopwatch.Elapsed();
  }

  Result<Duration> Send(std::uint32_t round) const {
    Fill(payload.bytes(), round, Operation::kSend);
    const Deadline stopwatch(kForever);
    PORTCAP_TRY(Exchange(payload.Slice()));
    const Duration elapsed = stopwatch.Elapsed();
    const auto verdict = Load<Verdict>(control.bytes());
    if (be32toh(verdict.round) != round || verdict.send_intact == 0) return Corrupt("SEND", round);
    if (verdict.write_intact == 0) return Corrupt("RDMA WRITE", round);
    return elapsed;
  }

  Result<Duration> Read(std::uint32_t round) const {
    const Deadline stopwatch(kForever);
    PORTCAP_TRY(connection.queue_pair().PostRead(
        sink.Slice(), {be64toh(welcome.readable_address), be32toh(welcome.readable_key)}));
    PORTCAP_TRY(Complete(1));
    const Duration elapsed = stopwatch.Elapsed();
    if (!IsIntact(sink.bytes(), round, Operation::kRead)) return Corrupt("RDMA READ", round);
    return elapsed;
  }
};

}  // namespace

Result<ClientReport, ConnectError> RunClient(std::span<const Endpoint> candidates,
                                             const ClientOptions& options,
                                             const Environment& environment) {
  const Deadline stopwatch(kForever);
  Connection connection =
      PORTCAP_TRY(Connect(candidates, {{.timeout = options.timeout}, options.source}, environment));
  ClientReport report{
      .path = connection.path(), .peer = connection.peer(), .connect = stopwatch.Elapsed()};

  const QueuePair& queue_pair = connection.queue_pair();
  Buffer control = PORTCAP_TRY(queue_pair.Allocate(sizeof(Welcome)));
  Buffer payload = PORTCAP_TRY(queue_pair.Allocate(options.payload_size));
  Buffer sink = PORTCAP_TRY(queue_pair.AllocateReadSink(options.payload_size));
  Client client{connection, options.timeout, std::move(control), std::move(payload),
                std::move(sink)};
  if (const Result<void> greeted = client.Greet(); !greeted) {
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
