// Our library on one side, and one of rdma-core's programs on the other.

#include <endian.h>

#include <algorithm>

#include "portcap/tools/commands/matrix/scenarios/call.h"
#include "portcap/tools/commands/matrix/scenarios/roles.h"

namespace portcap::matrix {
namespace {

// As catalog.cc runs the two programs.
constexpr int kRounds = 3;
constexpr std::size_t kMessageSize = 100;

// Every message of rping's. Big endian.
struct RpingBuffer {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
  std::uint32_t size = 0;
};

struct MessageBuffers {
  explicit MessageBuffers(std::size_t size) : in(size), out(size) {}

  Buffer in;
  Buffer out;
};

ConnectionOptions WithReceives(const MessageBuffers& buffers, int receives) {
  const auto prepare = [=, &buffers](Connection& connection) -> Result<void> {
    for (int i = 0; i < receives; ++i) PORTCAP_TRY(connection.PostReceive(buffers.in));
    return {};
  };
  return {.read_depths = {1, 1}, .timeout = kTimeout, .prepare = prepare};
}

Result<Connection> Dial(const ScenarioContext& context, const ConnectionOptions& options) {
  return PORTCAP_TRY(Connect(std::span(&context.server, 1), {options}, context.environment));
}

Result<Connection> Answer(const ScenarioContext& context, const ConnectionOptions& options) {
  Listener listener =
      PORTCAP_TRY(Listener::Open(std::span(&context.server, 1), context.environment));
  return PORTCAP_TRY(PORTCAP_TRY(listener.AwaitRequest()).Accept(options));
}

Result<ibv_wc> Await(Connection& connection, ibv_wc_opcode opcode) {
  while (true) {
    const ibv_wc completion = PORTCAP_TRY(connection.AwaitCompletion(kTimeout));
    if (completion.opcode == opcode) return completion;
  }
}

Result<void> Receive(Connection& connection, const MessageBuffers& buffers) {
  const ibv_wc completion = PORTCAP_TRY(Await(connection, IBV_WC_RECV));
  return ExpectEqual("a message's length", completion.byte_len, buffers.in.bytes().size());
}

Result<RemoteAddress> ReceiveBuffer(Connection& connection, const MessageBuffers& buffers) {
  PORTCAP_TRY(Receive(connection, buffers));
  const auto buffer = Load<RpingBuffer>(buffers.in.bytes());
  PORTCAP_TRY(ExpectEqual("the size of rping's buffer", be32toh(buffer.size), kMessageSize));
  return RemoteAddress{be64toh(buffer.address), be32toh(buffer.key)};
}

Result<void> OfferBuffer(Connection& connection, const MessageBuffers& buffers,
                         const Buffer& buffer) {
  const RemoteAddress remote = PORTCAP_TRY(connection.Expose(buffer));
  const RpingBuffer offer{htobe64(remote.address), htobe32(remote.key), htobe32(kMessageSize)};
  std::ranges::copy(BytesOf(offer), buffers.out.bytes().begin());
  PORTCAP_TRY(connection.PostSend(buffers.out));
  return Receive(connection, buffers);
}

Result<void> SendRounds(Connection& connection, const MessageBuffers& buffers) {
  for (int i = 0; i < kRounds; ++i) PORTCAP_TRY(connection.PostSend(buffers.out));
  return {};
}

Result<void> ReceiveRounds(Connection& connection, const MessageBuffers& buffers) {
  for (int i = 0; i < kRounds; ++i) PORTCAP_TRY(Receive(connection, buffers));
  return {};
}

}  // namespace

// In a round, the server reads one of the client's buffers and writes it to another. It follows
// each step with a message.
Result<void> ServeRping(const ScenarioContext& context) {
  const MessageBuffers buffers(sizeof(RpingBuffer));
  Connection connection = PORTCAP_TRY(Answer(context, WithReceives(buffers, 2 * kRounds)));
  const Buffer text(kMessageSize);
  for (int round = 0; round < kRounds; ++round) {
    PORTCAP_TRY(connection.PostRead(text, PORTCAP_TRY(ReceiveBuffer(connection, buffers))));
    PORTCAP_TRY(Await(connection, IBV_WC_RDMA_READ));
    PORTCAP_TRY(Expect(TextOf(text.bytes()).starts_with(fmt::format("rdma-ping-{}: ", round)),
                       "we read rping's text"));
    PORTCAP_TRY(connection.PostSend(buffers.out));
    PORTCAP_TRY(connection.PostWrite(text, PORTCAP_TRY(ReceiveBuffer(connection, buffers))));
    PORTCAP_TRY(connection.PostSend(buffers.out));
  }
  return connection.AwaitDisconnect(kTimeout);
}

Result<void> CallRping(const ScenarioContext& context) {
  const MessageBuffers buffers(sizeof(RpingBuffer));
  Connection connection = PORTCAP_TRY(Dial(context, WithReceives(buffers, 2 * kRounds)));
  const Buffer text(kMessageSize, Access::kRead);
  const Buffer copy(kMessageSize, Access::kWrite);
  for (int round = 0; round < kRounds; ++round) {
    // rping copies up to the first zero.
    std::ranges::fill(text.bytes().first(kMessageSize - 1), static_cast<std::byte>('a' + round));
    PORTCAP_TRY(OfferBuffer(connection, buffers, text));
    PORTCAP_TRY(OfferBuffer(connection, buffers, copy));
    PORTCAP_TRY(
        Expect(std::ranges::equal(copy.bytes(), text.bytes()), "rping writes back what it read"));
  }
  return connection.Disconnect(kTimeout);
}

// The server sends first, the client answers, and the server disconnects. The bytes are arbitrary.
Result<void> ServeUcmatose(const ScenarioContext& context) {
  const MessageBuffers buffers(kMessageSize);
  Connection connection = PORTCAP_TRY(Answer(context, WithReceives(buffers, kRounds)));
  PORTCAP_TRY(SendRounds(connection, buffers));
  PORTCAP_TRY(ReceiveRounds(connection, buffers));
  return connection.Disconnect(kTimeout);
}

Result<void> CallUcmatose(const ScenarioContext& context) {
  const MessageBuffers buffers(kMessageSize);
  Connection connection = PORTCAP_TRY(Dial(context, WithReceives(buffers, kRounds)));
  PORTCAP_TRY(ReceiveRounds(connection, buffers));
  PORTCAP_TRY(SendRounds(connection, buffers));
  return connection.AwaitDisconnect(kTimeout);
}

}  // namespace portcap::matrix
