#pragma once

#include <algorithm>

#include "portcap/base/process/process.h"
#include "portcap/consumer/messenger.h"
#include "portcap/fabric/simulation/fabric_test.h"
#include "portcap/tests/consumer/meeting.h"

namespace portcap::messaging {

using namespace std::chrono_literals;
using fabric::Change;

inline constexpr char kServerAddress[] = "192.0.2.1:7000";

inline std::ptrdiff_t RailsUp(const Session& session) {
  return std::ranges::count_if(session.status().rails, &RailStatus::up);
}

inline bool ComesToHaveRails(const Session& session, std::ptrdiff_t count) {
  return Eventually(Deadline(kLongWait), [&] { return RailsUp(session) == count; });
}

inline std::string NextText(const Session& session) {
  return std::string(Must(session.Receive(kLongWait)).value().text());
}

// Host a listens, and host b connects.
class SessionTest : public fabric::FabricTest {
 protected:
  using FabricTest::FabricTest;

  struct Ends {
    Messenger listening;
    Messenger connecting;
    Session client;
    Session server;
  };

  Ends Open(const MessengerOptions& options = {}, std::string_view local = ":7000") {
    Messenger listening = Must(Messenger::Listen(local, options, On("a")));
    Messenger connecting = Must(Messenger::Create(options, On("b")));
    const Session client = Must(connecting.Connect(kServerAddress));
    const Session server = Must(listening.Accept(kLongWait));
    return {std::move(listening), std::move(connecting), client, server};
  }
};

}  // namespace portcap::messaging
