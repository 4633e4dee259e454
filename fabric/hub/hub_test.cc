#include "portcap/fabric/hub/hub.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <rdma/rdma_user_cm.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "portcap/base/blocking_io.h"
#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/fabric/hub/test_hub.h"

namespace portcap::fabric {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using enum CmEventType;
using enum Change::Kind;

class TransportTest : public HubTest, public testing::WithParamInterface<Transport> {};

INSTANTIATE_TEST_SUITE_P(All, TransportTest, testing::Values(kIb, kRoce, kIwarp),
                         [](const auto& info) { return std::string(info.param.wire); });

TEST_P(TransportTest, CarriesTheLargestPacketWhole) {
  const Connection connection = Connect(a, b, GetParam());
  std::string text;
  for (std::size_t i = 0; i < kLarge; ++i) text += static_cast<char>(1 + (i % 251));
  for (int i = 0; i < 20; ++i) connection.out.Send(text);
  for (const Packet& packet : b.TakePackets(20)) {
    EXPECT_EQ(packet.local, connection.back.packet.local);
    EXPECT_EQ(packet.port, connection.out.packet.port);
    EXPECT_TRUE(TextIn(packet) == text);
    if (GetParam().wire == kIwarp.wire) continue;
    EXPECT_EQ(packet.segment_size, 1024U);
    EXPECT_EQ(packet.path.remote_gid, connection.out.packet.path.local_gid);
  }
  a.Sync();
  EXPECT_GE(a.returned, 20 * kLarge);
}

TEST_P(TransportTest, KeepsADisconnectBehindDelayedData) {
  Connection connection = Connect(a, b, GetParam());
  SetFaults(GetParam().wire, {.delay = 5ms});
  Lines sent;
  for (int i = 0; i < 100; ++i) connection.out.Send(sent.emplace_back(std::to_string(i)));
  Must(connection.client.Disconnect());

  b.Expect(kDisconnected);
  if (GetParam().wire == kIwarp.wire) {
    sent.insert(sent.begin(), "rts 3");
    sent.emplace_back("error 3");
    EXPECT_THAT(a.TakeLog(), ElementsAre("rts 3", "first", "sqd 3"));
  }
  EXPECT_EQ(Join(b.TakeLog(), ""), Join(sent, ""));  // A stream may be cut anywhere.
}

TEST_P(TransportTest, ASilencedHostReachesOnlyItself) {
  const Connection connection = Connect(a, b, GetParam());
  Process neighbour(*hub, "b");
  const Connection within = Connect(neighbour, b, GetParam());
  Apply({kSilenceHost, "b"});
  connection.out.Send("in");
  connection.back.Send("out");
  within.out.Send("within");
  neighbour.Sync();
  EXPECT_THAT(Arrived(b), ElementsAre("within"));
  EXPECT_THAT(Arrived(a), IsEmpty());
  EXPECT_TRUE(IsActive(b.PortNamed(GetParam().port)));

  CmId id = Must(CmId::Create(a.channel));
  Must(id.ResolveAddress({}, SocketAddress(GetParam().address), Deadline(1s)));
  fabric.Advance(1min);
  a.Expect(kAddrError);

  Apply({kResumeHost, "b"});
  connection.out.Send("again");
  a.Sync();
  fabric.Advance(2min);
  const bool resent = GetParam().wire == kIwarp.wire;
  // A stream may be cut anywhere.
  EXPECT_EQ(fmt::to_string(fmt::join(Arrived(b), "")), resent ? "inagain" : "again");
}

TEST_P(TransportTest, LosesOneWayOrLargeFramesOnly) {
  Connection connection = Connect(a, b, GetParam());
  SetFaults(GetParam().wire, {.drop = 1, .from = "a", .larger_than = 300});
  for (Sender* sender : {&connection.out, &connection.back}) {
    sender->Send("small", 300);
    sender->Send("large", 301);
  }
  EXPECT_THAT(Arrived(b), ElementsAre("small"));
  EXPECT_THAT(Arrived(a), ElementsAre("small", "large"));
}

TEST_F(HubTest, FaultsBefallTheHandshakeToo) {
  const CmId listener = b.Listen(kIb.address);
  SetFaults("ib", {.drop = 1, .from = "a"});
  const CmId id = StartConnecting(a, kIb.address, a.CreateQp(kIb.port));
  fabric.Advance(1h);
  a.Expect(kUnreachable);
}

TEST_F(HubTest, RepeatsDatagrams) {
  SetFaults("roce", {.duplicate = 1});
  WireByHand(a, b, kRoce.port).first.Send("twice");
  EXPECT_THAT(Arrived(b), ElementsAre("twice", "twice"));
}

TEST_F(HubTest, LosesWhatLeadsNowhere) {
  Sender ib = WireByHand(a, b, kIb.port).first;
  const Sender roce = WireByHand(a, b, kRoce.port).first;
  const Process stranger(*hub, "a");
  const auto send = [](Sender sender, std::string_view text, const auto& spoil) {
    spoil(sender.packet);
    sender.Send(text, 2048);
  };
  send(ib, "other partition", [](Packet& p) { p.path.pkey = {0x8001}; });
  send(ib, "no partition", [](Packet& p) { p.path.pkey = {0x8002}; });
  send(ib, "no LID", [](Packet& p) { p.path.remote_lid = 99; });
  Sender{&a, ib.packet, {{.destination_qp = 99}}}.Send("no QP");
  Sender{&a, ib.packet}.Send("no BTH");
  send(ib, "no port", [](Packet& p) { p.port = 3; });
  send(ib, "another's QP", [&](Packet& p) { p.local = stranger.CreateQp(kIb.port); });
  send(roce, "no GID", [](Packet& p) { p.path.remote_gid.bytes.back() ^= 0x80; });
  send(roce, "fits", [](Packet& p) { p.segment_size = 1024; });
  send(roce, "over the MTU", [](Packet& p) { p.segment_size = 2048; });
  WireByHand(a, b, kIwarp.port).first.Send("not connected");
  stranger.uplink->DestroyQp(ib.packet.local);
  stranger.Sync();
  ib.Send("still there");
  EXPECT_THAT(Arrived(b), ElementsAre("other partition", "fits", "still there"));
}

TEST_F(HubTest, MulticastReachesEachMemberOnTheWire) {
  const Gid group = Gid::Parse("ff12:401b::1").value();
  for (const Transport& transport : {kIb, kRoce}) {
    auto [out, back] = WireByHand(a, b, transport.port);
    const int port = out.packet.port;
    const QpName second = b.CreateQp(transport.port);
    Must(a.uplink->JoinGroup(out.packet.local, port, group));
    Must(b.uplink->JoinGroup(back.packet.local, port, group));
    Must(b.uplink->JoinGroup(second, port, group));
    Must(b.uplink->JoinGroup(b.CreateQp(transport.port), 3 - port, group));  // On the other wire.
    out.headers->destination_qp = ib::kMulticastQp;
    out.packet.path.remote_gid = group;
    out.Send("all");
    const std::vector<Packet> packets = b.TakePackets(2);
    EXPECT_EQ(packets.at(0).local, back.packet.local);
    EXPECT_EQ(packets.at(1).local, second);
    EXPECT_EQ(packets.at(1).path.local_gid, group);
    EXPECT_THAT(Arrived(a), ElementsAre("all"));

    Must(b.uplink->LeaveGroup(second, port, group));
    EXPECT_EQ(b.uplink->LeaveGroup(second, port, group).error().os_error, EINVAL);
    out.packet.path.pkey = {0x8002};  // Only InfiniBand has partitions.
    out.Send("fewer");
    EXPECT_EQ(Arrived(b).size(), transport.wire == kIb.wire ? 0U : 1U);
    a.TakePackets();
    for (std::uint32_t number = 0; number < 9; ++number)
      b.uplink->DestroyQp({second.device, number});
  }
  EXPECT_EQ(a.uplink->JoinGroup(a.CreateQp(kIwarp.port), 1, group).error().os_error, EOPNOTSUPP);
}

TEST_F(HubTest, AnIwarpConnectionEndsWithItsQpOrItsLink) {
  const Connection first = Connect(a, b, kIwarp);
  first.out.Send("last");
  a.uplink->MoveQp(first.out.packet.local, QpState::kError);
  first.out.Send("too late");
  a.Expect(kDisconnected);
  b.Expect(kDisconnected);
  EXPECT_THAT(b.TakeLog(), ElementsAre("rts 3", "last", "error 3"));

  const Connection second = Connect(a, b, kIwarp);
  Apply({kPortDown, "a", "iwarp0/1"});
  second.out.Send("stalled");
  EXPECT_THAT(Arrived(b), ElementsAre("last"));
  EXPECT_FALSE(IsReadable(a.channel->ready_fd()));
  fabric.Advance(16min);
  a.Expect(kDisconnected);
  b.Expect(kDisconnected);
  EXPECT_THAT(b.TakeLog(), ElementsAre("rts 3", "error 3"));
}

TEST_F(HubTest, ARemovedDeviceTakesItsQps) {
  const auto [out, back] = WireByHand(a, b, kIb.port);
  const CmId listener = b.Listen(kIb.address);
  Apply({kRemoveDevice, "b", "mixed0"});
  b.Expect(kDeviceRemoval);
  EXPECT_THAT(b.TakeLog(), ElementsAre("ports 3 to 1"));
  EXPECT_EQ(fabric.TakeCensus().qps, 1U);
  EXPECT_EQ(b.uplink->CreateQp(back.packet.local.device, false).error().os_error, ENODEV);

  Apply({kRestoreDevice, "b", "mixed0"});
  out.Send("to the old QP");
  b.Sync();
  WireByHand(a, b, kIb.port).first.Send("to a new one");
  EXPECT_THAT(Arrived(b), ElementsAre("to a new one"));
  EXPECT_EQ(*b.uplink->host(), *Must(Must(fabric.SourceOf("b"))->Current()));
}

TEST_F(HubTest, ReadinessIsRightWhenACommandReturns) {
  const Fd ready(dup(a.channel->ready_fd()));
  for (const int flags : {0, O_NONBLOCK}) {
    fcntl(ready.get(), F_SETFL, flags);
    CmId id = Must(CmId::Create(a.channel));
    EXPECT_FALSE(IsReadable(ready.get()));
    Must(id.ResolveAddress({}, SocketAddress(kIb.address), Deadline(kTimeout)));
    EXPECT_TRUE(IsReadable(ready.get()));
    a.Expect(kAddrResolved);
    EXPECT_FALSE(IsReadable(ready.get()));
  }
}

TEST_F(HubTest, AProcessReachesOnlyItsOwnIds) {
  const Process stranger(*hub, "a");
  const CmId id = a.Listen("0.0.0.0");
  const rdma_ucm_migrate_id theft{.id = 0, .fd = a.channel->handle()};
  EXPECT_EQ(Execute(*stranger.channel, RDMA_USER_CM_CMD_MIGRATE_ID, theft).error().os_error,
            ENOENT);
  EXPECT_EQ(bool(Must(CmId::Create(a.channel)).Bind(SocketAddress("0.0.0.0", 80))), geteuid() == 0);
}

TEST_F(HubTest, KnowsOfAListener) {
  EXPECT_FALSE(hub->HasListener());
  const CmId listener = b.Listen("0.0.0.0");
  EXPECT_TRUE(hub->HasListener());
}

TEST_F(HubTest, SaysWhatIsWrong) {
  using enum ErrorCode;
  EXPECT_THAT(Attachment::Open(Must(hub->Connect()), "c"), FailsWith(kInvalidArgument, "no host"));
  EXPECT_THAT(ApplyThroughHub(Must(hub->Connect()), {kSilenceHost, "a", "mixed0"}),
              FailsWith(kInvalidArgument, "whole host"));
  EXPECT_THAT(SetFaultsThroughHub(Must(hub->Connect()), "ib", {.from = "c"}),
              FailsWith(kInvalidArgument, "no host"));
  EXPECT_THAT(hub->ListenAt(std::string(108, 'x')), FailsWith(kInvalidArgument, "1 to 107"));
  EXPECT_THAT(ConnectToHub("no-such-socket"), FailsWith(kUnavailable, "no-such-socket"));
  EXPECT_THAT(Hub::Start(Must(Fabric::Start(BuiltinFabric(), Fabric::Pace::kStepped))),
              FailsWith(kInvalidArgument, "stepped"));
  EXPECT_EQ(hub->attached(), 2U);
}

TEST(AttachmentTest, LearnsOfItsHostThroughAPrivateSocket) {
  Description description = BuiltinFabric();
  description.hosts[1].port_options["iwarp0/1"].lax_read_sink = true;
  auto hub = Must(Hub::Start(StartFabric(description)));
  const TemporaryDirectory directory = Must(TemporaryDirectory::CreateIn("/tmp"));
  const std::filesystem::path path = directory.path() / "hub";
  Must(hub->ListenAt(path));
  EXPECT_FALSE(hub->ListenAt(path));
  EXPECT_EQ(std::filesystem::status(path).permissions(), std::filesystem::perms{0600});

  const Process b(Must(ConnectToHub(path)), "b");
  EXPECT_EQ(*Must(b.attachment->host_source()->Current()), description.hosts[1].host);
  EXPECT_TRUE(b.uplink->OptionsOf(b.PortNamed("iwarp0/1")).lax_read_sink);
  EXPECT_EQ(b.uplink->OptionsOf(b.PortNamed("mixed0/1")), PortOptions{});
  hub.reset();
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST_F(HubTest, ACancelledThreadFinishesItsCall) {
  std::atomic<bool> finished = false;
  std::thread([&] {
    pthread_cancel(pthread_self());
    Must(CmId::Create(Must(a.attachment->channels()->Open())));
    a.uplink->DestroyQp({});
    finished = true;
  }).join();
  EXPECT_TRUE(finished);
  Connect(a, b, kIb);
}

class DeathOfAProcessTest : public testing::Test {
 protected:
  const TemporaryDirectory directory = Must(TemporaryDirectory::CreateIn("/tmp"));
  const std::filesystem::path path = directory.path() / "hub";
};

TEST_F(DeathOfAProcessTest, ItsPeersAreDisconnected) {
  Child child([&](const Fd& parent) {
    Child::Meet(parent);
    Process a(Must(ConnectToHub(path)), "a");
    CmId ib = StartConnecting(a, kIb.address, a.CreateQp(kIb.port));
    a.Expect(kConnectResponse);
    Must(ib.Confirm());
    const CmId iwarp = StartConnecting(a, kIwarp.address, a.CreateQp(kIwarp.port));
    a.Expect(kEstablished);

    // One that outlives it must not keep the socket open.
    if (fork() == 0) {
      a.attachment->Disown();
      if (CmId::Create(a.channel).error().os_error != EACCES) kill(getppid(), SIGKILL);
      Child::Meet(parent);
      Child::Meet(parent);
    }
    pause();
  });
  const Fabric fabric = StartFabric();
  const auto hub = Must(Hub::Start(fabric));
  Must(hub->ListenAt(path));
  Process b(*hub, "b");
  const CmId listener = b.Listen("0.0.0.0");
  child.Meet();
  std::vector<CmId> accepted;
  for (const Transport& transport : {kIb, kIwarp}) {
    accepted.push_back(CmId::Adopt(b.channel, b.Expect(kConnectRequest)));
    Must(accepted.back().Accept({b.CreateQp(transport.port).number, 3, 3}));
    b.Expect(kEstablished);
  }
  child.Meet();

  child.Signal(SIGKILL);
  b.Expect(kDisconnected);
  b.Expect(kDisconnected);
  EXPECT_THAT(b.TakeLog(), ElementsAre("rts 3", "error 3"));
  EXPECT_EQ(fabric.TakeCensus().ids, 3U);
  EXPECT_EQ(fabric.TakeCensus().qps, 2U);
}

TEST_F(DeathOfAProcessTest, TheHubTakesEveryDeviceWithIt) {
  Child child([&](const Fd& parent) {
    const auto hub = Must(Hub::Start(StartFabric()));
    Must(hub->ListenAt(path));
    Child::Meet(parent);
    Child::Meet(parent);
  });
  child.Meet();
  Process a(Must(ConnectToHub(path)), "a");
  Process b(Must(ConnectToHub(path)), "b");
  Channel& channel = *b.channel;
  const CmId listener = b.Listen("0.0.0.0");  // It is id 0.
  const CmId idle = Must(CmId::Create(b.channel));
  const auto address = [](std::string_view ip) {
    return Load<sockaddr_in6>(BytesOf(SocketAddress(ip, 0)));
  };
  const std::uint32_t member = Must(Execute(channel, RDMA_USER_CM_CMD_CREATE_ID,
                                            rdma_ucm_create_id{.uid = 7, .ps = RDMA_PS_UDP}));
  Must(Execute(channel, RDMA_USER_CM_CMD_BIND_IP,
               rdma_ucm_bind_ip{.addr = address(kIb.address), .id = member}));
  const std::uint32_t group =
      Must(Execute(channel, RDMA_USER_CM_CMD_JOIN_IP_MCAST,
                   rdma_ucm_join_ip_mcast{.uid = 8, .addr = address("239.1.1.1"), .id = member}));
  b.Expect(kMulticastJoin);
  const CmId client = StartConnecting(a, kIb.address, a.CreateQp(kIb.port));
  const std::uint32_t unanswered = b.Expect(kConnectRequest).id;

  child.Signal(SIGSTOP);
  auto waiting = std::async([&] { return a.uplink->CreateQp(0, false); });
  child.Signal(SIGKILL);
  EXPECT_EQ(waiting.get().error().os_error, ENODEV);
  a.Expect(kDeviceRemoval);
  EXPECT_EQ(b.Expect(kDeviceRemoval).id, 0U);
  EXPECT_EQ(b.Expect(kDeviceRemoval).id, member);
  EXPECT_FALSE(IsReadable(channel.ready_fd()));
  EXPECT_THAT(b.TakeLog(), ElementsAre("ports 3 to 0"));

  const auto events_read = [&](std::uint32_t command, std::uint32_t id) {
    return Must(Execute(channel, command, rdma_ucm_destroy_id{.id = id}));
  };
  EXPECT_EQ(events_read(RDMA_USER_CM_CMD_LEAVE_MCAST, group), 1U);
  EXPECT_EQ(events_read(RDMA_USER_CM_CMD_DESTROY_ID, member), 2U);
  EXPECT_EQ(events_read(RDMA_USER_CM_CMD_DESTROY_ID, 0), 2U);
  EXPECT_EQ(events_read(RDMA_USER_CM_CMD_DESTROY_ID, unanswered), 0U);
  EXPECT_EQ(idle.QueryBinding().error().os_error, ENXIO);
  EXPECT_THAT(b.attachment->channels()->Open(), FailsWith(ErrorCode::kDeviceRemoved, "has gone"));
}

}  // namespace
}  // namespace portcap::fabric
