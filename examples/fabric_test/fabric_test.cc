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
    std::optional<Exposure> exposure;
    const auto offer = [&](Connection& connection) -> Result<void> {
      exposure = PORTCAP_TRY(connection.ExposeScoped(inbox));
      PORTCAP_TRY(connection.PostReceive({}));
      return connection.SetPrivateData(exposure->region().Encode());
    };
    // A write tells the server nothing, so a message follows it. A disconnect would not do: a
    // client that is killed halfway disconnects too.
    auto heard = std::async([&] {
      Connection server = Must(Must(listener.AwaitRequest(10s)).Accept({.prepare = offer}));
      Must(server.AwaitCompletion(10s));
      exposure.reset();  // The client can change the text no more.
      return std::string(TextOf(inbox.bytes()));
    });

    const Bytes text = ToBytes("hello");
    const Buffer message = Buffer::BorrowReadOnly(text);
    Connection client = Must(Connect(peer, {.timeout = 10s}, On("a")));
    const RemoteRegion there = Must(RemoteRegion::Decode(client.private_data()));
    Must(client.PostWrite(message, there));
    Must(client.PostSend({}));
    Must(client.Flush());
    EXPECT_EQ(heard.get(), "hello") << peer;
  }
}

}  // namespace
