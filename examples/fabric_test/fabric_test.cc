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

}  // namespace
