#include <fmt/core.h>

#include "portcap/tools/commands/ping/ping.h"
#include "portcap/tools/commands/ping/protocol.h"

namespace portcap::ping {
namespace {

// Passes over the completions of our own sends. Returns the length.
Result<std::uint32_t> AwaitMessage(Connection& connection, Duration timeout) {
  while (true) {
    const ibv_wc completion = PORTCAP_TRY(connection.AwaitCompletion(timeout));
    if (completion.opcode == IBV_WC_RECV) return completion.byte_len;
  }
}

Result<std::uint32_t> AwaitHello(Connection& connection, const Buffer& control, Duration timeout) {
  const Result<std::uint32_t> length = AwaitMessage(connection, timeout);
  const auto hello = Load<Hello>(control.bytes());
  const std::uint32_t size = be32toh(hello.payload_size);
  if (length && hello.magic == kMagic && size > 0 && size <= kMaxPayloadSize) return size;
  return Error{
      .code = length ? ErrorCode::kWrongResult : length.error().code,
      .cause = fmt::format("{} connected, but did not greet as `portcap ping` does{}",
                           connection.peer().ToString(), length ? "" : ": " + length.error().cause),
      .remedy = "run `portcap ping ADDRESS:PORT` as the client"};
}

Result<std::uint32_t> ServeRounds(Connection& connection, const Buffer& control, std::uint32_t size,
                                  Duration timeout) {
  const Buffer received(size);
  const Buffer writable(size, Access::kWrite);
  const Buffer readable(size, Access::kRead);
  const auto reply = [&](ByteView message) -> Result<void> {
    std::ranges::copy(message, control.bytes().begin());
    PORTCAP_TRY(connection.PostReceive(received));
    return connection.PostSend(control.first(message.size()));
  };
  const RemoteAddress to_write = PORTCAP_TRY(connection.Expose(writable));
  const RemoteAddress to_read = PORTCAP_TRY(connection.Expose(readable));
  PORTCAP_TRY(reply(BytesOf(Welcome{.writable_address = htobe64(to_write.address),
                                    .readable_address = htobe64(to_read.address),
                                    .writable_key = htobe32(to_write.key),
                                    .readable_key = htobe32(to_read.key)})));
  bool all_intact = true;
  std::uint32_t round = 0;
  Result<std::uint32_t> length = AwaitMessage(connection, timeout);
  for (; length; length = AwaitMessage(connection, timeout), ++round) {
    const bool write = IsIntact(writable.bytes(), round, Operation::kWrite);
    const bool send = *length == size && IsIntact(received.bytes(), round, Operation::kSend);
    all_intact = all_intact && write && send;
    Fill(readable.bytes(), round, Operation::kRead);
    PORTCAP_TRY(reply(BytesOf(Verdict{htobe32(round), htobe16(write), htobe16(send)})));
  }
  if (length.error().code != ErrorCode::kDisconnected) return length.error();
  if (all_intact) return round;
  return Error{.code = ErrorCode::kWrongResult,
               .cause = fmt::format("data from {} arrived changed", connection.peer().ToString()),
               .remedy = "check the error counters of both ports, and their drivers and firmware"};
}

}  // namespace

Result<std::uint32_t> Serve(Request request, Duration timeout) {
  const Buffer control(sizeof(Welcome));
  const auto prepare = [&](Connection& connection) { return connection.PostReceive(control); };
  Connection connection =
      PORTCAP_TRY(std::move(request).Accept({.timeout = timeout, .prepare = prepare}));
  const std::uint32_t size = PORTCAP_TRY(AwaitHello(connection, control, timeout));
  const std::uint32_t announced = be32toh(Load<Hello>(control.bytes()).rounds);
  const std::uint32_t rounds = PORTCAP_TRY(ServeRounds(connection, control, size, timeout));
  if (rounds > 0 && rounds >= announced) return rounds;
  return Error{.code = ErrorCode::kDisconnected,
               .cause = fmt::format("{} left after {} of {} rounds", connection.peer().ToString(),
                                    rounds, announced),
               .remedy = "look at what the client printed"};
}

}  // namespace portcap::ping
