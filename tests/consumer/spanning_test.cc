// What takes several fabrics, or holds on only some.

#include <rdma/rdma_user_cm.h>

#include <future>
#include <list>

#include "portcap/base/blocking_io.h"
#include "portcap/base/text.h"
#include "portcap/consumer/datagram.h"
#include "portcap/provider/interfaces.h"
#include "portcap/tests/consumer/fixture.h"
#include "portcap/ucma/channel.h"

namespace portcap {
namespace {

using namespace std::chrono_literals;
using enum ErrorCode;

std::string PortOf(const Meeting& meeting) {
  return meeting.client ? meeting.client->path().port.Name() : meeting.client.error().cause;
}

// On host a, iWARP is the fastest and the mixed card is on NUMA node 1.
fabric::Description Uneven() {
  fabric::Description description = fabric::BuiltinFabric();
  for (Port& port : description.hosts[0].host.table.ports) {
    port.rate_gbps = port.Has(Cap::kIwCm) ? 400 : port.Has(Cap::kTechIb) ? 200 : 25;
    port.device.numa_node = port.device.name == "mixed0" ? 1 : 0;
  }
  return description;
}

class UnevenTest : public LibraryTest {
 protected:
  UnevenTest() : LibraryTest(Uneven()) {}
};

TEST_F(UnevenTest, RanksAddresses) {
  const auto slower = [](const Path& a, const Path& b) { return Faster(b, a); };
  const std::pair<Ranking, Way> cases[] = {{Faster, Iwarp()},
                                           {Nearer(1), Ib()},
                                           {Nearer(0), Iwarp()},
                                           {slower, Roce()},
                                           {nullptr, Ib()}};
  for (const auto& [ranking, way] : cases) {
    EXPECT_EQ(PortOf(Call(kEveryAddress, {.ranking = ranking, .stagger = 1h})), way.port);
  }
}

TEST_F(LibraryTest, TriesTheNextAddressBesideASilentOne) {
  SetFaults("ib", {.drop = 1});
  SetFaults("roce", {.drop = 1});
  const Deadline soon(10s);
  EXPECT_EQ(PortOf(Call(kEveryAddress, {.timeout = 1h, .stagger = 10ms})), Iwarp().port);
  EXPECT_FALSE(soon.Passed());
}

TEST_F(LibraryTest, GivesEachAddressesCauseAndDoesNotWaitBetweenFailures) {
  Apply({Kind::kPortDown, "a", Ib().port});
  const auto failed = Connect("192.0.2.2:7009, 198.51.100.2:7009, 203.0.113.2:7009, 10.0.0.1:7009",
                              {.timeout = kForever, .stagger = kForever}, On("a"));
  for (const char* cause : {"192.0.2.2:7009: rdma_cm picks mixed0/1", "198.51.100.2 answered",
                            "203.0.113.2 answered", "no route to 10.0.0.1"}) {
    EXPECT_THAT(failed, FailsWith(kNoListener, cause));
  }
}

TEST_F(LibraryTest, RefusesWhatItIsGivenByName) {
  EXPECT_THAT(Connect("", {}, On("a")), FailsWith(kInvalidArgument, "no address"));
  EXPECT_THAT(Connect("192.0.2.2:7001,b", {}, On("a")), FailsWith(kInvalidArgument, "no port"));
  EXPECT_THAT(Connect(kEveryAddress, {.retries = {.count = 8}}, On("a")),
              FailsWith(kInvalidArgument, "count of 8"));
  const auto too_soon = [](Connection& end) { return end.Disconnect(); };
  EXPECT_THAT(Connect("192.0.2.2:7001", {.prepare = too_soon}, On("a")),
              FailsWith(kInvalidArgument, "being prepared"));
  PendingConnection spent = StartConnect("192.0.2.2:7001", {}, On("a"));
  EXPECT_THAT(spent.Await(), FailsWith(kNoListener, ""));
  EXPECT_THAT(spent.Poll(), FailsWith(kInvalidArgument, "already"));
}

TEST_F(LibraryTest, ReconnectsOverEachFabricInTurnWithTheSameBuffers) {
  const Buffer theirs(4, Access::kRead);
  const Buffer ours(4);
  const ConnectionOptions options{.retries = {.count = 1, .ack_timeout = 200ms}, .stagger = 1s};
  Ends ends = Both(Call(kEveryAddress, options));
  for (const Way& way : {Ib(), Roce(), Iwarp()}) {
    ASSERT_EQ(ends.client.path().port.Name(), way.port);
    std::ranges::copy(ToBytes(way.wire.substr(0, 2)), theirs.bytes().begin());
    Must(ends.client.PostRead(ours, Must(ends.server.Expose(theirs))));
    Must(ends.client.AwaitCompletion(kLongWait));
    EXPECT_EQ(TextOf(ours.bytes()), way.wire.substr(0, 2));
    if (way.wire == "iwarp") break;

    Apply({Kind::kPortDown, "b", way.port});
    Must(ends.client.PostSend(ours, 5));
    const Result<ibv_wc, TransferError> lost = ends.client.AwaitCompletion(kLongWait);
    ASSERT_THAT(lost, FailsWith(kUnreachable, "status 12"));
    EXPECT_EQ(lost.error().completion.value().wr_id, 5);
    ends = Both(Meet(Must(ends.client.StartReconnect(kLongWait)), listener));
  }
}

TEST_F(LibraryTest, ReconnectingBacksOffAndGoesOnUntilThePeerIsBack) {
  Ends ends = Both(Call("192.0.2.2:7471"));
  listener = Must(Listener::Open(":7001", On("b")));
  // Pauses of 25 to 50 ms, then 50 to 100, and so on.
  const auto failed = ends.client.Reconnect(700ms);
  ASSERT_THAT(failed, FailsWith(kNoListener, "nothing listens"));
  EXPECT_THAT(failed.error().cause, testing::ContainsRegex("attempts: [2-5]\\)"));

  PendingConnection pending = Must(ends.client.StartReconnect(kLongWait));
  EXPECT_THAT(pending.Await(100ms), FailsWith(kTimedOut, "still connecting"));
  listener = Must(Listener::Open(":7471", On("b")));
  EXPECT_EQ(PortOf(Meet(std::move(pending), listener)), Ib().port);
}

TEST_F(LibraryTest, ListenersServePortsThatComeLater) {
  Listener bound = Must(Listener::Open("203.0.113.2:7009", On("b")));
  Apply({Kind::kRemoveDevice, "b", "iwarp0"});
  EXPECT_THAT(bound.AwaitRequest(kLongWait), FailsWith(kDeviceRemoved, "203.0.113.2:7009"));
  EXPECT_THAT(bound.endpoints(), testing::IsEmpty());
  Listener wildcard = Must(Listener::Open(":7010", On("b")));
  Apply({Kind::kRestoreDevice, "b", "iwarp0"});
  Must(On("b").host->Current());
  EXPECT_EQ(PortOf(Meet(StartConnect("203.0.113.2:7009", {}, On("a")), bound)), Iwarp().port);
  EXPECT_EQ(PortOf(Meet(StartConnect("203.0.113.2:7010", {}, On("a")), wildcard)), Iwarp().port);
}

TEST_F(LibraryTest, LocalhostIsThisHostAlone) {
  Listener local = Must(Listener::Open("localhost:7009", On("b")));
  Both(Meet(StartConnect("localhost:7471", {}, On("b")), listener));
  Both(Meet(StartConnect(local.endpoints(), {}, On("b")), local));
  EXPECT_THAT(Meet(StartConnect("192.0.2.2:7009", {}, On("a")), local).client,
              FailsWith(kRejected, ""));
  for (const char* device : {"mixed0", "iwarp0"}) Apply({Kind::kRemoveDevice, "a", device});
  EXPECT_THAT(Connect("127.0.0.1:7009", {}, On("a")),
              FailsWith(kNoRdmaPort, "no active RDMA port"));
}

TEST_F(LibraryTest, AGidNamesAPeerOnInfiniBandAndOnRoce) {
  const Gid gid = FindPort(Must(On("b").host->Current())->table, Ib().port)->gids.at(0).gid;
  const std::pair<std::string, Way> cases[] = {
      {gid.ToString(), Ib()}, {"::ffff:198.51.100.2", Roce()}, {"2001:db8::2", Roce()}};
  for (const auto& [text, way] : cases) {
    const std::string endpoint = "[ib:" + text + "]:7009";
    Listener by_gid = Must(Listener::Open(endpoint, On("b")));
    auto [client, server] = Both(Meet(StartConnect(endpoint, {}, On("a")), by_gid));
    EXPECT_EQ(client.path().port.Name(), way.port);
    EXPECT_EQ(Carry(client, server), "hello");

    const IbAddress source{client.path().gid.value().gid};
    EXPECT_EQ(PortOf(Meet(StartConnect(endpoint, {.source = source}, On("a")), by_gid)), way.port);
  }
}

TEST_F(LibraryTest, AcceptRefusesWhatOnlyConnectCanChoose) {
  EXPECT_THAT(Call("198.51.100.2:7471", {}, {.type_of_service = 96}).server,
              FailsWith(ErrorCode::kInvalidArgument, "type of service"));
}

TEST(RemoteAddressTest, IsSentBigEndian) {
  const auto bytes = RemoteAddress{0x4142434445464748, 0x494a4b4c}.Encode();
  EXPECT_EQ(TextOf(bytes), "ABCDEFGHIJKL");
  EXPECT_EQ(Must(RemoteAddress::Decode(bytes)).Encode(), bytes);
  EXPECT_THAT(RemoteAddress::Decode(ByteView(bytes).first(11)),
              FailsWith(ErrorCode::kInvalidArgument, "there are 11"));
}

TEST_F(LibraryTest, SettingsReachTheQueuePairs) {
  auto [client, server] =
      Both(Call("198.51.100.2:7471", {.retries = {2, 3, 1ms}, .type_of_service = 96},
                {.retries = {4, 5, 4096ns * 1024}}));
  const auto settings = [&](const Connection& end) {
    ibv_qp_attr now{};
    ibv_qp_init_attr unused{};
    On("a").provider.Query<BaseVerbs>({"mixed0", 2})->query_qp(end.qp(), &now, ~0, &unused);
    return std::vector<int>{now.retry_cnt, now.rnr_retry, now.timeout,
                            now.ah_attr.grh.traffic_class};
  };
  EXPECT_THAT(settings(client), testing::ElementsAre(2, 3, 8, 96));
  EXPECT_THAT(settings(server), testing::ElementsAre(4, 5, 10, 96));
}

// A device whose QPs offer the options in their `qp_context`, and keep what is agreed there. As on
// mlx5, the peer's options are only stored, and are narrowed when the QP is next modified.
struct WithEce {
  struct Options {
    std::uint32_t own = 0;
    std::uint32_t wanted = UINT32_MAX;
  };

  static int Query(ibv_qp* qp, ibv_ece* ece) {
    *ece = {.vendor_id = 0x123456, .options = static_cast<Options*>(qp->qp_context)->own};
    return 0;
  }
  static int Set(ibv_qp* qp, ibv_ece* ece) {
    static_cast<Options*>(qp->qp_context)->wanted = ece->options;
    return 0;
  }
  static int Modify(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
    if (auto* options = static_cast<Options*>(qp->qp_context)) options->own &= options->wanted;
    return ibv_modify_qp(qp, attributes, mask);
  }
  static Environment Over(Environment environment) {
    static constexpr EceVerbs kEce{Query, Set};
    static BaseVerbs base = environment.provider.Query<BaseVerbs>({"mixed0", 1}).value();
    base.modify_qp = Modify;
    environment.provider.query_interface = [](void*, const InterfaceGuid* guid,
                                              const PortName*) -> const void* {
      if (*guid == EceVerbs::kGuid) return &kEce;
      return *guid == BaseVerbs::kGuid ? &base : nullptr;
    };
    return environment;
  }
  static ConnectionOptions Offering(Options& options) {
    return {.prepare = [&](Connection& end) -> Result<void> {
      end.qp()->qp_context = &options;
      return {};
    }};
  }
};

TEST_F(LibraryTest, TheTwoDevicesAgreeOnEce) {
  WithEce::Options ours{0b0111};
  WithEce::Options theirs{0b1110};
  Listener with_ece = Must(Listener::Open(":7009", WithEce::Over(On("b"))));
  Both(Meet(StartConnect("192.0.2.2:7009", WithEce::Offering(ours), WithEce::Over(On("a"))),
            with_ece, WithEce::Offering(theirs)));
  EXPECT_EQ(ours.own, 0b0110);
  EXPECT_EQ(theirs.own, 0b0110);
}

// Counts the path queries whose answers have not been taken.
struct QueryCounter : ChannelSource {
  struct Counting : Channel {
    int Execute(ByteView request, std::span<std::byte> reply) override {
      const std::uint32_t command = Load<rdma_ucm_cmd_hdr>(request).cmd;
      // The answer is slow: the first look finds none.
      if (command == RDMA_USER_CM_CMD_GET_EVENT && std::exchange(slow, false)) return EAGAIN;
      const int os_error = real->Execute(request, reply);
      if (command == RDMA_USER_CM_CMD_RESOLVE_ROUTE) {
        slow = true;
        counter->most = std::max(counter->most, ++counter->now);
      } else if (command == RDMA_USER_CM_CMD_GET_EVENT && os_error == 0 &&
                 CmEventType{Load<rdma_ucm_event_resp>(reply).event} ==
                     CmEventType::kRouteResolved) {
        --counter->now;
      }
      return os_error;
    }
    int ready_fd() const override { return real->ready_fd(); }
    std::uint32_t handle() const override { return real->handle(); }

    std::unique_ptr<Channel> real;
    QueryCounter* counter = nullptr;
    bool slow = false;
  };

  Result<std::unique_ptr<Channel>> Open() override {
    auto channel = std::make_unique<Counting>();
    channel->real = PORTCAP_TRY(real->Open());
    channel->counter = this;
    return channel;
  }

  std::shared_ptr<ChannelSource> real;
  int now = 0;
  int most = 0;
};

TEST_F(LibraryTest, AStormOfConnectionsKeepsFewPathQueriesInFlight) {
  const auto counter = std::make_shared<QueryCounter>();
  Environment environment = On("a");
  counter->real = std::exchange(environment.channels, counter);
  environment.most_path_queries = 3;
  std::list<PendingConnection> storm;
  while (storm.size() < 40) storm.push_back(StartConnect("192.0.2.2:7009", {}, environment));
  while (!storm.empty()) {
    storm.remove_if([](PendingConnection& pending) {
      const auto progress = pending.Poll();
      EXPECT_TRUE(progress || progress.error().code == kNoListener) << progress.error().cause;
      return !progress;
    });
  }
  EXPECT_EQ(counter->most, 3);
}

std::string Hear(DatagramSocket& socket) {
  return std::string(TextOf(Must(socket.AwaitDatagram(kLongWait)).data));
}

TEST_F(LibraryTest, DatagramsGoToAPeerAndBack) {
  for (const auto& [own, peer] :
       {std::pair("192.0.2.1", "192.0.2.2"), std::pair("192.0.2.129", "192.0.2.130"),
        std::pair("198.51.100.1", "198.51.100.2"), std::pair("[2001:db8::1]", "[2001:db8::2]")}) {
    SCOPED_TRACE(peer);
    DatagramSocket a = Must(DatagramSocket::Open(std::string(own) + ":0", 2, On("a")));
    DatagramSocket b = Must(DatagramSocket::Open(std::string(peer) + ":7009", 8, On("b")));
    auto answering = std::async([&] {
      for (int i = 0; i < 5; ++i) {
        const Datagram datagram = Must(b.AwaitDatagram(kLongWait));
        if (i == 4) Must(b.Send(datagram.data, Must(b.SenderOf(datagram))));
      }
    });
    const Destination to_b = Must(a.Find(b.endpoint().ToString(), kLongWait));
    for (const char* text : {"", "1", "2", "3", "last"}) Must(a.Send(ToBytes(text), to_b));
    EXPECT_EQ(Hear(a), "last");
    answering.get();
    EXPECT_THAT(a.Send(Bytes(a.largest_message() + 1), to_b),
                FailsWith(kInvalidArgument, "carries"));
    EXPECT_THAT(a.Find(std::string(peer) + ":10", kLongWait), FailsWith(kNoListener, "port 10"));
  }
}

TEST_F(LibraryTest, AGroupHearsItsMembersUntilTheyLeave) {
  for (const Way& way : {Ib(), Roce()}) {
    DatagramSocket a = Must(DatagramSocket::Open(way.own + ":0", 8, On("a")));
    DatagramSocket b = Must(DatagramSocket::Open(way.peer + ":0", 8, On("b")));
    const Destination group = Must(a.Join("239.1.2.3", kLongWait));
    Must(b.Join("239.1.2.3", kLongWait));
    EXPECT_FALSE(Must(b.PollDatagram()));
    const int fd = Must(b.fd());
    EXPECT_FALSE(Must(b.PollDatagram()));
    Must(a.Send(ToBytes("all"), group));
    EXPECT_TRUE(IsReadable(fd, kLongWait));
    EXPECT_EQ(Hear(b), "all");
    Must(b.Leave("239.1.2.3"));
    Must(a.Send(ToBytes("the rest"), group));
    EXPECT_THAT(b.AwaitDatagram(20ms), FailsWith(kTimedOut, "no datagram"));
    EXPECT_THAT(b.Leave("239.1.2.3"), FailsWith(kInvalidArgument, "not in"));
    EXPECT_THAT(b.Join(way.own), FailsWith(kInvalidArgument, "not a multicast address"));
    Apply({Kind::kPortDown, "b", way.port});
    EXPECT_THAT(b.AwaitDatagram(kLongWait), FailsWith(kPortDown, way.port));
  }
  EXPECT_THAT(DatagramSocket::Open("203.0.113.1:0", 8, On("a")),
              FailsWith(kUnsupported, "iwarp0/1"));
  EXPECT_THAT(DatagramSocket::Open(":0", 8, On("a")), FailsWith(kInvalidArgument, "names no port"));
}

TEST(SimulationTest, WhatWasMadeOnItMayOutliveIt) {
  const Buffer buffer(8);
  Meeting meeting;
  {
    fabric::Simulation simulation = Must(fabric::Simulation::Start(fabric::BuiltinFabric()));
    Listener listener = Must(Listener::Open(":7001", Must(simulation.EnvironmentOn("b"))));
    meeting =
        Meet(StartConnect("192.0.2.2:7001", {}, Must(simulation.EnvironmentOn("a"))), listener);
    Must(meeting.client->PostReceive(buffer));
  }
  EXPECT_THAT(meeting.client->AwaitCompletion(kLongWait), FailsWith(kDeviceRemoved, "mixed0"));
}

}  // namespace
}  // namespace portcap
