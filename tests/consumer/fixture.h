#pragma once

#include "portcap/base/text.h"
#include "portcap/fabric/simulation/fabric_test.h"
#include "portcap/tests/consumer/meeting.h"

namespace portcap {

using Kind = fabric::Change::Kind;

// One of the built-in fabric's three, from host a to host b.
struct Way {
  std::string wire;
  std::string port;
  std::string own;
  std::string peer;

  std::string device() const { return port.substr(0, port.find('/')); }
};

inline const Way& Ib() {
  static const Way way{"ib", "mixed0/1", "192.0.2.1", "192.0.2.2"};
  return way;
}
inline const Way& Roce() {
  static const Way way{"roce", "mixed0/2", "198.51.100.1", "198.51.100.2"};
  return way;
}
inline const Way& Iwarp() {
  static const Way way{"iwarp", "iwarp0/1", "203.0.113.1", "203.0.113.2"};
  return way;
}

inline void PrintTo(const Way& way, std::ostream* out) { *out << way.wire; }

inline constexpr std::string_view kEveryAddress =
    "192.0.2.2:7471,198.51.100.2:7471,203.0.113.2:7471";

// Host b listens on every port.
class LibraryTest : public fabric::FabricTest {
 protected:
  using FabricTest::FabricTest;

  struct Ends {
    Connection client;
    Connection server;
  };

  Meeting Call(std::string_view peer, const ConnectionOptions& client = {},
               const ConnectionOptions& server = {}) {
    return Meet(StartConnect(peer, client, On("a")), listener, server);
  }

  static Ends Both(Meeting meeting) {
    return {Must(std::move(meeting.client)), Must(std::move(meeting.server))};
  }

  Listener listener = Must(Listener::Open(":7471", On("b")));
};

class EachFabricTest : public LibraryTest, public testing::WithParamInterface<Way> {
 protected:
  static std::string Peer() { return GetParam().peer + ":7471"; }
  static bool OnIwarp() { return GetParam().wire == "iwarp"; }

  Ends Join(const ConnectionOptions& client = {}, const ConnectionOptions& server = {}) {
    return Both(Call(Peer(), client, server));
  }
};

}  // namespace portcap
