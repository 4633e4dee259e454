// Peers that break the protocol on the TCP socket.

#include <sys/socket.h>

#include "portcap/base/blocking_io.h"
#include "portcap/base/file.h"
#include "portcap/tools/commands/ping/test_hosts.h"
#include "portcap/tools/commands/ping/token.h"
#include "portcap/tools/commands/ping/view.h"

namespace portcap::ping {
namespace {

using testing::AnyOf;
using testing::HasSubstr;
using testing::Not;

constexpr Duration kBrief = std::chrono::milliseconds(200);

template <typename Message>
std::string Wire(Message message) {
  return WriteJson([&](Json& json) { Describe(json, message); }, JsonLayout::kOneLine);
}

// All that a server says before the first order.
std::string Opening(const Introduction& introduction) {
  return Wire(Challenge{}) + Wire(introduction);
}

// Says `text`, as far as the peer listens, and returns all that the peer says.
std::string Play(const Fd& socket, std::string_view text, bool hang_up) {
  send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL);
  if (hang_up) shutdown(socket.get(), SHUT_WR);
  return ReadAll(socket.get(), "the socket").value_or("");
}

class PeerTest : public testing::Test {
 protected:
  static std::string Call(const TestServer& server, std::string_view text, bool hang_up = true) {
    const Fd caller(socket(AF_INET, SOCK_STREAM, 0));
    const sockaddr_storage name = server.endpoints().front().ToSockaddr();
    EXPECT_EQ(connect(caller.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name), 0);
    return Play(caller, text, hang_up);
  }

  // A line that has answered the server's challenge.
  static ControlChannel Prove(const TestServer& server, std::string_view token = kToken) {
    ControlChannel line = Must(ControlChannel::Dial(server.endpoints(), kTimeout));
    Must(line.Send(Greeting{}));
    Must(line.Send(Proof{Sign(token, Must(line.Receive<Challenge>()).nonce)}));
    return line;
  }

  Result<ManualReport> Ping(const TestServer& server, const std::string& token = kToken) const {
    return RunManualClient(server.endpoints(), {.token = token}, hosts_.client);
  }

  // What a client makes of a server that says this.
  Result<ManualReport> Hear(const std::string& text, bool hang_up = true) const {
    const ControlListener board = OnLoopback();
    [[maybe_unused]] const auto server = std::async(std::launch::async, [&] {
      Must(WaitReadable({board.fds().front()}, Deadline(kTimeout)));
      Play(Fd(accept(board.fds().front(), nullptr, nullptr)), text, hang_up);
    });
    return RunManualClient(board.endpoints(), {.timeout = hang_up ? kTimeout : kBrief},
                           hosts_.client);
  }

  Introduction Honest() const {
    return {.side = Must(SideOf(*Must(hosts_.server.host->Current()), {}, Role::kServer))};
  }

  TestHosts hosts_;
};

TEST_F(PeerTest, TheServerOutlivesBadClients) {
  const Plan plan = hosts_.Ping().plan.value();
  const auto order = [&](auto spoil) {
    Wiring wiring{plan};
    spoil(wiring.plan);
    return TestRequest{.wire = wiring};
  };
  const std::pair<std::string, std::string> cases[] = {
      {"", "closed the TCP connection"},
      {"GET / \x1b[2J\r\n", R"(it sent "GET / \x1b[2J)"},
      {"MPA ID Req Frame", "came through rdma_cm"},
      {"{oops\n", "is not JSON"},
      {"{}\n", "is not a portcap ping greeting"},
      {"{\"kind\": \"portcap ping greeting\", \"schema\": 3}\n", "has schema 3"},
      {"{" + std::string(1 << 20, ' '), "more than 16384 bytes"},
      {Wire(Greeting{}) + Wire(TestRequest{.check = 0}), "digest"},
  };
  const std::pair<TestRequest, std::string> orders[] = {
      {{.check = 0}, "a check before any wiring"},
      {order([](Plan& p) { p.client.size = UINT32_MAX; }), "size must be from 1 to 16777216"},
      {order([](Plan& p) { p.server.size = 0; }), "size must be from 1"},
      {order([](Plan& p) { p.server.mtu = 0; }), "is no path MTU"},
      {order([](Plan&) {}), "closed the TCP connection"},
  };
  TestServer server(hosts_.server, {.timeout = kTimeout});
  for (const auto& [text, words] : cases) {
    EXPECT_EQ(Call(server, text).empty(), !text.starts_with(Wire(Greeting{}))) << words;
  }
  for (const auto& [bad, words] : orders) {
    ControlChannel line = Prove(server);
    Must(line.Receive<Introduction>());
    Must(line.Send(bad));
    std::ignore = line.Receive<Answer>();  // The server has then read it.
  }
  EXPECT_FALSE(Must(Ping(server)).pairs[0].failure);

  std::vector<testing::Matcher<Error>> expected;
  const auto expect = [&](const std::string& words) {
    expected.push_back(testing::Field(&Error::cause, HasSubstr(words)));
  };
  for (const auto& [text, words] : cases) expect(words);
  for (const auto& [bad, words] : orders) expect(words);
  EXPECT_THAT(server.StopForErrors(), testing::UnorderedElementsAreArray(expected));
}

TEST_F(PeerTest, ACallerWithoutTheTokenLearnsNothingOfTheHost) {
  const TestServer server(hosts_.server, {});
  const TestRequest wire{.wire = Wiring{hosts_.Ping().plan.value()}};
  for (const std::string& proof : {std::string(), Wire(Proof{}), Wire(Proof{Sign(kToken, "")})}) {
    EXPECT_THAT(Call(server, Wire(Greeting{}) + proof + Wire(wire)),
                Not(AnyOf(HasSubstr("mixed0"), HasSubstr("\"b\""), HasSubstr("_key"))));
  }
  ControlChannel line = Prove(server, "another token");
  const Introduction introduction = Must(line.Receive<Introduction>());
  EXPECT_TRUE(introduction.refusal);
  EXPECT_EQ(Wire(introduction), Wire(Introduction{.refusal = introduction.refusal}));
  EXPECT_THAT(line.Receive<Answer>(), FailsWith(ErrorCode::kDisconnected, "closed"));
}

TEST_F(PeerTest, AProofIsGoodForOneConnection) {
  const TestServer server(hosts_.server, {});
  ControlChannel first = Must(ControlChannel::Dial(server.endpoints(), kTimeout));
  Must(first.Send(Greeting{}));
  const Proof proof{Sign(kToken, Must(first.Receive<Challenge>()).nonce)};
  EXPECT_THAT(Call(server, Wire(Greeting{}) + Wire(proof)), HasSubstr("does not have its token"));
}

TEST_F(PeerTest, AWrongTokenDoesNotUseUpAServerWithOnce) {
  TestServer server(hosts_.server, {.once = true});
  EXPECT_THAT(Ping(server, ""), FailsWith(ErrorCode::kRejected, "does not have its token"));
  EXPECT_FALSE(Must(Ping(server)).pairs[0].failure);
  EXPECT_TRUE(Must(server.AwaitVerdict()));
}

TEST_F(PeerTest, ASweepDoesNotPassOverADeviceThatCannotBeRead) {
  Host host = *Must(hosts_.server.host->Current());
  host.table.unread.push_back({"mlx5_9", "timed out"});
  hosts_.server.host = FixedHostSource(host);
  const TestServer server(hosts_.server, {});
  ManualOptions options{.sweep = true, .token = kToken};
  EXPECT_THAT(RunManualClient(server.endpoints(), options, hosts_.client),
              FailsWith(ErrorCode::kUnavailable, "the server's mlx5_9 cannot be read"));
  options.peer.devices = {"mixed0"};
  EXPECT_EQ(Must(RunManualClient(server.endpoints(), options, hosts_.client)).pairs.size(), 6U);
}

TEST_F(PeerTest, TheServerKeepsToThePortsThatItWasGiven) {
  const Plan plan = hosts_.Ping().plan.value();
  const TestServer server(hosts_.server, {.choices = {.devices = {"mixed0/2"}}});
  ControlChannel line = Prove(server);
  EXPECT_EQ(Must(line.Receive<Introduction>()).side.table.ports.size(), 1U);
  Must(line.Send(TestRequest{.wire = Wiring{plan}}));
  EXPECT_THAT(Must(line.Receive<Answer>()).failure.value().cause, HasSubstr("not on offer"));
}

TEST_F(PeerTest, AClientThatHangsHoldsUpNoOther) {
  const TestServer server(hosts_.server, {.timeout = 2 * kTimeout});
  const ControlChannel mute = Must(ControlChannel::Dial(server.endpoints(), kTimeout));
  EXPECT_FALSE(Must(Ping(server)).pairs[0].failure);
}

TEST_F(PeerTest, AFullServerSaysSo) {
  TestServer server(hosts_.server, {.timeout = 2 * kTimeout});
  std::vector<ControlChannel> mute;
  while (mute.size() < 64) mute.push_back(Must(ControlChannel::Dial(server.endpoints(), kTimeout)));
  EXPECT_THAT(Ping(server), FailsWith(ErrorCode::kDisconnected, "closed the TCP connection"));
  mute.clear();
  EXPECT_THAT(server.StopForErrors().at(0).cause, HasSubstr("64 connections are open"));
}

TEST_F(PeerTest, AServerWithOnceEndsWithAClientThatHangs) {
  TestServer server(hosts_.server, {.once = true, .timeout = kBrief});
  Call(server, "{\"kind\":", /*hang_up=*/false);
  EXPECT_THAT(server.AwaitVerdict(), FailsWith(ErrorCode::kTimedOut, "within 200 ms"));
}

TEST_F(PeerTest, TheClientExplainsABadServer) {
  using enum ErrorCode;
  EXPECT_THAT(Hear("SSH-2.0-x\r\n"), FailsWith(kWrongResult, "it sent \"SSH-2.0-x"));
  EXPECT_THAT(Hear("", /*hang_up=*/false), FailsWith(kTimedOut, "did not answer on TCP"));
  EXPECT_THAT(Hear("{" + std::string(5 << 20, '[')), FailsWith(kWrongResult, "more than"));
  EXPECT_THAT(Hear(Opening(Honest())), FailsWith(kDisconnected, "closed the TCP connection"));
  EXPECT_THAT(Hear(Opening(Honest()) + "{}\n"), FailsWith(kWrongResult, "out of turn"));
  EXPECT_THAT(Hear(Opening({})), FailsWith(kNoRdmaPort, "offers no port"));
  Introduction greedy = Honest();
  greedy.side.choices.size = UINT32_MAX;
  EXPECT_THAT(Hear(Opening(greedy)), FailsWith(kWrongResult, "size must be from 1"));
}

TEST_F(PeerTest, AServerThatDiesIsNotTakenForADeadPath) {
  const Wired nobody{.details = {.number = 0xabcdef}};
  EXPECT_THAT(Hear(Opening(Honest()) + Wire(Answer{.wired = nobody})),
              FailsWith(ErrorCode::kDisconnected, "closed the TCP connection"));
}

TEST_F(PeerTest, TheServersWordsAreMadePrintable) {
  const std::string escape = "\x1b[2J";
  Introduction introduction = Honest();
  introduction.host = escape;
  for (Port& port : introduction.side.table.ports) port.device.name = escape;
  const Failure failure{{ErrorCode::kSystem, escape, escape}, Step::kRtr};
  ManualReport report =
      Must(Hear(Opening(introduction) + Wire(Answer{.failure = failure}) + Wire(Answer{})));
  report.server_ports = {report.pairs[0].server_port};
  const std::string text = cli::RenderSweep(report) + cli::RenderPair(report.pairs[0], 1);
  EXPECT_THAT(text, HasSubstr(R"(on the server, \x1b[2J)"));
  EXPECT_EQ(text.find('\x1b'), std::string::npos);
}

}  // namespace
}  // namespace portcap::ping
