// `portcap ping` against itself and against a peer written on librdmacm.

#include <fmt/core.h>

#include "portcap/tests/lab/fixture.h"

namespace portcap::lab {
namespace {

using testing::HasSubstr;

// A program that says "listening on ...:PORT" on stderr.
class Server {
 public:
  explicit Server(const Words& command)
      : process_(Must(Process::Start({.argv = command, .streams = OutputCapture::kSeparate}))) {
    const std::string errors = AwaitErrors("\n");
    const std::string line = errors.substr(0, errors.find('\n'));
    if (!line.starts_with("listening on")) throw std::runtime_error("no server: " + errors);
    port_ = line.substr(line.rfind(':') + 1);
  }

  const std::string& port() const { return port_; }
  std::string At(const std::string& address) const {
    return fmt::format("[{}]:{}", address, port_);
  }

  std::string AwaitErrors(const std::string& words) const {
    Eventually(Deadline(kTimeout),
               [&] { return process_.errors().find(words) != std::string::npos; });
    return process_.errors();
  }

  ProcessResult Wait() {
    const int status = process_.Wait(Deadline(kTimeout)).value_or(-1);
    return {status, process_.output(), process_.errors()};
  }

 private:
  Process process_;
  std::string port_;
};

Words Ping(Words arguments) {
  arguments.insert(arguments.begin(), {"ping", "--json"});
  return PortcapCommand(std::move(arguments));
}

void ExpectFailure(const ProcessResult& ping, ErrorCode code, const std::string& words,
                   int status = 1) {
  EXPECT_EQ(ping.status, status) << ping.output << ping.errors;
  EXPECT_THAT(Result<void>(FieldOf<Error>(ping.output, "error")), FailsWith(code, words));
}

void ExpectSuccess(const ProcessResult& ping, const std::string& port, const std::string& source,
                   int rounds) {
  ASSERT_EQ(ping.status, 0) << ping.output << ping.errors;
  EXPECT_EQ(FieldOf<int>(ping.output, "schema"), 1);
  EXPECT_EQ(FieldOf<std::string>(ping.output, "port"), port);
  EXPECT_EQ(FieldOf<std::string>(ping.output, "source"), source);
  EXPECT_EQ(FieldOf<int>(ping.output, "rounds"), rounds);
}

class PingTest : public DeviceTest {};

TEST_P(PingTest, PassesOverBothFamilies) {
  for (const auto& [address, size] :
       {std::pair("192.0.2.1", "1"), std::pair("2001:db8::1", "100001")}) {
    SCOPED_TRACE(address);
    Server server(Ping({"--listen", ":0", "--once"}));
    server.AwaitErrors("[::]");
    const ProcessResult client = Finish(Ping({server.At(address), "-c", "4", "-s", size}));
    ExpectSuccess(client, port(), address, 4);
    ExpectSuccess(server.Wait(), port(), address, 4);
    EXPECT_EQ(FieldOf<std::string>(client.output, "protocol"), OnIwarp() ? "iwarp" : "roce");
    auto read = FieldOf<std::map<std::string, double>>(client.output, "read_us");
    EXPECT_TRUE(0 < read["min"] && read["min"] <= read["median"] && read["median"] <= read["max"]);
  }
}

TEST_P(PingTest, WorksWithLibrdmacmEitherWay) {
  for (const char* address : {"192.0.2.1", "2001:db8::1"}) {
    SCOPED_TRACE(address);
    Server theirs(PeerCommand({"server", address, "none"}));
    ExpectSuccess(Finish(Ping({theirs.At(address)})), port(), address, 3);
    EXPECT_EQ(theirs.Wait().status, 0);

    Server ours(Ping({"--listen", fmt::format("[{}]:0", address), "--once"}));
    const ProcessResult client = Finish(PeerCommand({"client", address, ours.port(), "none"}));
    EXPECT_EQ(client.status, 0) << client.errors;
    ExpectSuccess(ours.Wait(), port(), address, 3);
  }
}

TEST_P(PingTest, FailsAgainstAFaultyPeer) {
  for (const auto& [fault, words] :
       {std::pair("write", "RDMA WRITE in round 3"), std::pair("send", "SEND in round 3"),
        std::pair("read", "RDMA READ in round 3"),
        std::pair("foreign", "does not answer as `portcap ping`")}) {
    const Server server(PeerCommand({"server", "192.0.2.1", fault}));
    ExpectFailure(Finish(Ping({server.At("192.0.2.1")})), ErrorCode::kWrongResult, words);
  }
  const Server mute(PeerCommand({"server", "192.0.2.1", "mute"}));
  ExpectFailure(Finish(Ping({mute.At("192.0.2.1"), "--timeout", "1.5"})), ErrorCode::kTimedOut,
                "does not answer");

  for (const char* fault : {"write", "send"}) {
    Server server(Ping({"--listen", "192.0.2.1:0", "--once"}));
    EXPECT_EQ(Finish(PeerCommand({"client", "192.0.2.1", server.port(), fault})).status, 1);
    ExpectFailure(server.Wait(), ErrorCode::kWrongResult, "arrived changed");
  }
}

TEST_P(PingTest, TheServerFailsIfItsClientDoesNotFinish) {
  Server server(Ping({"--listen", "192.0.2.1:0", "--once"}));
  Finish(PeerCommand({"client", "192.0.2.1", server.port(), "leave"}));
  ExpectFailure(server.Wait(), ErrorCode::kDisconnected, "left after 1 of 3 rounds");
}

TEST_P(PingTest, SaysWhyItCannotStartAndOutlivesBadClients) {
  const Server server(Ping({"--listen", "192.0.2.1:7471"}));
  ExpectFailure(Finish(Ping({"192.0.2.1:7472"})), ErrorCode::kNoListener, "RDMA port 7472");
  ExpectFailure(Finish(Ping({"192.0.2.1:00"})), ErrorCode::kInvalidArgument, "no port", 2);
  ExpectFailure(Finish(Ping({"--listen", "192.0.2.1:7471"})), ErrorCode::kAddressInUse, "taken");
  ExpectFailure(Finish(Ping({"--listen", ":7471"})), ErrorCode::kAddressInUse, "taken");
  ExpectFailure(Finish(Ping({"--listen", "192.0.2.2:1"})), ErrorCode::kAddressNotLocal,
                "not an address");

  Finish(PeerCommand({"client", "192.0.2.1", "7471", "foreign"}));
  EXPECT_THAT(server.AwaitErrors("did not greet"), HasSubstr("did not greet"));
  ExpectSuccess(Finish(Ping({"192.0.2.1:7471"})), port(), "192.0.2.1", 3);
}

TEST_P(PingTest, TakesTheSourceOfTheRightFamilyFromAName) {
  if (Simulated()) GTEST_SKIP() << "it edits /etc/hosts, which only a guest may";
  const Server server(Ping({"--listen", "192.0.2.1:7471"}));
  // The resolver puts this name's IPv6 address first.
  Shell("printf '2001:db8::1 self\\n192.0.2.1 self\\n' >>/etc/hosts");
  const ProcessResult text = Finish(PortcapCommand({"ping", "192.0.2.1:7471", "--from", "self"}));
  EXPECT_EQ(text.status, 0) << text.errors;
  EXPECT_THAT(text.output, HasSubstr("3 x 4096 bytes verified"));
}

INSTANTIATE_TEST_SUITE_P(, PingTest, testing::Values("rxe", "siw"),
                         [](const auto& row) { return row.param; });

}  // namespace
}  // namespace portcap::lab
