// A test with two hosts of its own, which needs no hardware, no root and no `portcap sim`.

#include "portcap/fabric/simulation/fabric_test.h"

#include <future>

#include "portcap/consumer/connect.h"
#include "portcap/consumer/listener.h"

namespace {

using namespace std::chrono_literals;
using namespace portcap;
using fabric::Change;
using fabric::FabricTest;

TEST_F(FabricTest, NoticesThatItsCardHasGone) {
  Listener listener = Must(Listener::Open(":7471", On("b")));
  auto server = std::async([&] { return Must(Must(listener.AwaitRequest(10s)).Accept()); });
  Connection client = Must(Connect("192.0.2.2:7471", {}, On("a")));
  const Connection accepted = server.get();

  Apply({Change::Kind::kRemoveDevice, "a", "mixed0"});
  EXPECT_THAT(client.AwaitDisconnect(), FailsWith(ErrorCode::kDeviceRemoved, "mixed0"));
}

TEST_F(FabricTest, WritesIntoTheServersMemoryOverEachFabric) {
  Listener listener = Must(Listener::Open(":7471", On("b")));
  for (const char* peer : {"192.0.2.2:7471", "198.51.100.2:7471", "203.0.113.2:7471"}) {
    const Buffer inbox(5, Access::kWrite);
    const auto offer = [&](Connection& connection) -> Result<void> {
      return connection.SetPrivateData(PORTCAP_TRY(connection.Expose(inbox)).Encode());
    };
    auto server =
        std::async([&] { return Must(listener.AwaitRequest(10s)).Accept({.prepare = offer}); });
    Connection client = Must(Connect(peer, {.timeout = 10s}, On("a")));
    Connection accepted = Must(server.get());

    const Bytes text = ToBytes("hello");
    const Buffer message = Buffer::BorrowReadOnly(text);
    const RemoteAddress there = Must(RemoteAddress::Decode(client.private_data()));
    Must(client.PostWrite(message, there));
    Must(client.AwaitCompletion());

    // A write tells the peer nothing, but what follows it does not overtake it.
    Must(client.Disconnect());
    Must(accepted.AwaitDisconnect());
    EXPECT_EQ(TextOf(inbox.bytes()), "hello") << peer;
  }
}

}  // namespace
