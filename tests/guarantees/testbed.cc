#include "portcap/tests/guarantees/testbed.h"

#include <future>

#include "portcap/base/text.h"

namespace portcap::guarantees {

Ends GuaranteeTest::Join(const ConnectionOptions& client, const ConnectionOptions& server) {
  Meeting meeting =
      Meet(StartConnect(listener.endpoints(), client, testbed->client), listener, server);
  return {Must(std::move(meeting.client)), Must(std::move(meeting.server))};
}

Ends GuaranteeTest::JoinBlocking(const ConnectionOptions& options) {
  auto server =
      std::async([&] { return Must(Must(listener.AwaitRequest(kLongWait)).Accept(options)); });
  Connection client = Must(Connect(listener.endpoints(), options, testbed->client));
  return {std::move(client), server.get()};
}

Buffer BufferOf(std::string_view text, Access access) {
  Buffer buffer(text.size(), access);
  std::ranges::copy(std::as_bytes(std::span(text)), buffer.bytes().begin());
  return buffer;
}

std::string TextIn(const Buffer& buffer) { return std::string(TextOf(buffer.bytes())); }

void FillWithPattern(const Buffer& buffer, unsigned seed) {
  constexpr std::size_t kPeriod = 251;
  const std::span<std::byte> bytes = buffer.bytes();
  std::size_t filled = std::min(kPeriod, bytes.size());
  for (std::size_t i = 0; i < filled; ++i)
    bytes[i] = static_cast<std::byte>((seed + i) % kPeriod + 1);
  for (; filled < bytes.size(); filled *= 2) {
    std::copy_n(bytes.data(), std::min(filled, bytes.size() - filled), bytes.data() + filled);
  }
}

std::function<Result<void>(Connection&)> Receiving(const Buffer& inbox) {
  return [&inbox](Connection& connection) { return connection.PostReceive(inbox); };
}

bool Writes(Connection& connection, Slice from, RemoteAddress to) {
  Must(connection.PostWrite(from, to));
  return connection.AwaitCompletion(kLongWait) && connection.Probe(kLongWait);
}

bool Reads(Connection& connection, Slice into, RemoteAddress from) {
  Must(connection.PostRead(into, from));
  return static_cast<bool>(connection.AwaitCompletion(kLongWait));
}

}  // namespace portcap::guarantees
