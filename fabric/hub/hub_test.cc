#include "portcap/fabric/hub/hub.h"

#include <fcntl.h>
#include <rdma/rdma_user_cm.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "portcap/fabric/file/file.h"
#include "portcap/fabric/hub/line.h"
#include "portcap/fabric/hub/test_process.h"

namespace portcap::fabric {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;
using enum CmEventType;
using enum Change::Kind;
using Lines = std::vector<std::string>;

struct Transport {
  std::string_view wire;
  std::string_view port;
  std::string_view address;  // Host b's.
};

constexpr Transport kIb{"ib", "mixed0/1", "192.0.2.2"};
constexpr Transport kRoce{"roce", "mixed0/2", "198.51.100.2"};
constexpr Transport kIwarp{"iwarp", "iwarp0/1", "203.0.113.2"};
constexpr std::size_t kLarge = 256 << 10;

Fabric StartFabric(Description description = BuiltinFabric()) {
  return Must(Fabric::Start(std::move(description), Fabric::Pace::kRealTime));
}

bool IsReadable(int fd) { return Must(WaitReadable({fd}, Deadline(0s))).has_value(); }

template <Plain Command>
Bytes Request(std::uint32_t number, const Command& command, std::uint16_t room) {
  const rdma_ucm_cmd_hdr header{number, sizeof command, room};
  Bytes request(BytesOf(header).begin(), BytesOf(header).end());
  std::ranges::copy(BytesOf(command), std::back_inserter(request));
  return request;
}

// For the commands that CmId lacks. Gives the reply's first word.
template <Plain Command>
Result<std::uint32_t> Execute(Channel& channel, std::uint32_t number, const Command& command) {
  std::uint32_t reply = 0;
  const int os_error =
      channel.Execute(Request(number, command, sizeof reply), WritableBytesOf(reply));
  if (os_error != 0) return SystemError("run a command", os_error);
  return reply;
}

CmId StartConnecting(Process& from, std::string_view address, QpName qp) {
  CmId id = Must(CmId::Create(from.channel));
  Must(id.ResolveAddress({}, SocketAddress(address), Deadline(kPatience)));
  from.Expect(kAddrResolved);
  Must(id.ResolveRoute(Deadline(kPatience)));
  from.Expect(kRouteResolved);
  Must(id.Connect({qp.number, 3, 3}));
  return id;
}

struct Connection {
  Sender out;   // From the client.
  Sender back;  // From the server, which says "first" as soon as it has accepted.
  CmId client;
  CmId server;
};

Connection Connect(Process& from, Process& to, const Transport& transport) {
  const auto [out, back] = WireByHand(from, to, transport.port);
  const CmId listener = to.Listen(transport.address);
  CmId client = StartConnecting(from, transport.address, out.packet.local);
  CmId server = CmId::Adopt(to.channel, to.Expect(kConnectRequest));
  Must(server.Accept({back.packet.local.number, 3, 3}));
  back.Send("first");
  const bool iwarp = transport.wire == kIwarp.wire;
  from.Expect(iwarp ? kEstablished : kConnectResponse);
  if (!iwarp) Must(client.Confirm());
  to.Expect(kEstablished);
  from.TakePackets(1);
  return {out, back, std::move(client), std::move(server)};
}

class HubTest : public testing::Test {
 protected:
  // The texts that have reached a process. With no delay on the wires, that is all that will.
  Lines Arrived(Process& at) {
    a.Sync();
    b.Sync();
    at.Sync();
    Lines texts;
    for (const Packet& packet : at.TakePackets()) texts.emplace_back(TextOf(packet.content));
    return texts;
  }

  void Apply(const Change& change) { Must(ApplyThroughHub(Must(hub->Connect()), change)); }
  void SetFaults(std::string_view wire, const Faults& faults) {
    Must(SetFaultsThroughHub(Must(hub->Connect()), wire, faults));
  }

  Fabric fabric = StartFabric();
  std::unique_ptr<Hub> hub = Must(Hub::Start(fabric));
  Process a{*hub, ""};
  Process b{*hub, "b"};
};

class TransportTest : public HubTest, public testing::WithParamInterface<Transport> {};

INSTANTIATE_TEST_SUITE_P(All, TransportTest, testing::Values(kIb, kRoce, kIwarp),
                         [](const auto& info) { return std::string(info.param.wire); });

TEST_P(TransportTest, CarriesTheLargestPacketWhole) {
  const Connection connection = Connect(a, b, GetParam());
  Packet sent = connection.out.packet;
  sent.frame_size = 1024;
  for (std::size_t i = 0; i < Packet::kLargestContent; ++i)
    sent.content.push_back(std::byte(i % 251));
  for (int i = 0; i < 20; ++i) a.uplink->Send(sent);

  for (const Packet& packet : b.TakePackets(20)) {
    EXPECT_EQ(packet.local, connection.back.packet.local);
    EXPECT_EQ(packet.port, sent.port);
    EXPECT_EQ(packet.frame_size, 1024U);
    EXPECT_TRUE(packet.content == sent.content);
    if (GetParam().wire == kIwarp.wire) continue;
    EXPECT_EQ(packet.remote_qp, sent.local.number);
    EXPECT_EQ(packet.path.remote_gid, sent.path.local_gid);
  }
}

TEST_P(TransportTest, KeepsADisconnectBehindDelayedData) {
  SetFaults(GetParam().wire, {.delay = 5ms});
  Connection connection = Connect(a, b, GetParam());
  Lines sent;
  for (int i = 0; i < 100; ++i) connection.out.Send(sent.emplace_back(std::to_string(i)));
  Must(connection.client.Disconnect());

  b.Expect(kDisconnected);
  if (GetParam().wire == kIwarp.wire) {
    sent.insert(sent.begin(), "rts 3");
    sent.emplace_back("error 3");
    EXPECT_THAT(a.TakeLog(), ElementsAre("rts 3", "first", "sqd 3"));
  }
  EXPECT_EQ(b.TakeLog(), sent);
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
  EXPECT_EQ(Arrived(b), (resent ? Lines{"in", "again"} : Lines{"again"}));
}

TEST_P(TransportTest, LosesOneWayOrLargeFramesOnly) {
  Connection connection = Connect(a, b, GetParam());
  SetFaults(GetParam().wire, {.drop = 1, .from = "a", .larger_than = 300});
  for (Sender* sender : {&connection.out, &connection.back}) {
    sender->packet.frame_size = 300;
    sender->Send("small");
    sender->packet.frame_size = 301;
    sender->Send("large");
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
    sender.Send(text);
  };
  send(ib, "other partition", [](Packet& p) { p.path.pkey = {0x8001}; });
  send(ib, "no partition", [](Packet& p) { p.path.pkey = {0x8002}; });
  send(ib, "no LID", [](Packet& p) { p.path.remote_lid = 99; });
  send(ib, "no QP", [](Packet& p) { p.remote_qp = 99; });
  send(ib, "no port", [](Packet& p) { p.port = 3; });
  send(ib, "another's QP", [&](Packet& p) { p.local = stranger.CreateQp(kIb.port); });
  send(roce, "no GID", [](Packet& p) { p.path.remote_gid.bytes.back() ^= 0x80; });
  send(roce, "fits", [](Packet& p) { p.frame_size = 1024; });
  send(roce, "over the MTU", [](Packet& p) { p.frame_size = 1025; });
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
    out.packet.remote_qp = kMulticastQp;
    out.packet.path.remote_gid = group;
    out.Send("all");
    const std::vector<Packet> packets = b.TakePackets(2);
    EXPECT_EQ(packets.at(0).local, back.packet.local);
    EXPECT_EQ(packets.at(1).local, second);
    EXPECT_EQ(packets.at(1).path.local_gid, group);
    EXPECT_EQ(packets.at(1).remote_qp, out.packet.local.number);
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
    Must(id.ResolveAddress({}, SocketAddress(kIb.address), Deadline(kPatience)));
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

TEST_F(HubTest, WakesForAListener) {
  EXPECT_FALSE(hub->AwaitListener("b", Deadline(0s)));
  EXPECT_FALSE(hub->AwaitListener("nobody", Deadline(kForever)));
  auto awaited = std::async([&] { return hub->AwaitListener("b", Deadline(kForever)); });
  const CmId listener = b.Listen("0.0.0.0");
  EXPECT_TRUE(awaited.get());
  EXPECT_FALSE(hub->AwaitListener("a", Deadline(0s)));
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
  const std::filesystem::path path = "/tmp/portcap-hub-test-" + std::to_string(getpid());
  Must(hub->ListenAt(path));
  EXPECT_FALSE(hub->ListenAt(path));
  EXPECT_EQ(std::filesystem::status(path).permissions(), std::filesystem::perms{0600});

  const Process b(Must(ConnectToHub(path)), "b");
  EXPECT_EQ(*Must(b.attachment->host_source()->Current()), description.hosts[1].host);
  EXPECT_TRUE(b.uplink->OptionsOf(b.PortNamed("iwarp0/1")).lax_read_sink);
  EXPECT_EQ(b.uplink->OptionsOf(b.PortNamed("mixed0/1")), PortOptions{});
  EXPECT_TRUE(b.attachment->IsFabricAddress(*IpAddress::Parse("2001:db8::1")));
  EXPECT_FALSE(b.attachment->IsFabricAddress(*IpAddress::Parse("127.0.0.1")));
  hub.reset();
  EXPECT_FALSE(std::filesystem::exists(path));
}

// Speaks the protocol by hand, and reads only when asked to.
class RawClient {
 public:
  explicit RawClient(Hub& hub) : socket_(Must(hub.Connect())) {}

  static Bytes Framed(hub::ToHub message) { return Framed(hub::Encode(std::move(message)).fields); }
  static Bytes Framed(Bytes fields) {
    const std::array<std::uint32_t, 2> sizes{static_cast<std::uint32_t>(fields.size())};
    fields.insert(fields.begin(), BytesOf(sizes).begin(), BytesOf(sizes).end());
    return fields;
  }

  bool Write(ByteView bytes) const {
    return send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0;
  }

  void Attach() const {
    Write(Framed(hub::Hello{}));
    Write(Framed(hub::Attach{}));
  }

  // Returns only if the hub ends the socket.
  std::string ReadAll() const {
    std::string all;
    std::array<char, 4096> buffer{};
    for (ssize_t got = 0; (got = read(socket_.get(), buffer.data(), buffer.size())) > 0;) {
      all.append(buffer.data(), static_cast<std::size_t>(got));
    }
    return all;
  }

 private:
  Fd socket_;
};

TEST_F(HubTest, DropsWhoeverBreaksTheProtocol) {
  const auto spoilt = [](hub::ToHub message, const auto& spoil) {
    Bytes fields = hub::Encode(std::move(message)).fields;
    spoil(fields);
    return RawClient::Framed(fields);
  };
  const Bytes cases[] = {ToBytes("GET / HTTP/1.1\r\n\r\n"),
                         RawClient::Framed(Bytes()),
                         RawClient::Framed(hub::Attach{}),
                         RawClient::Framed(hub::MoveQp{.state = QpState{99}}),
                         RawClient::Framed(Change{Change::Kind{99}}),
                         spoilt(hub::OpenChannel{}, [](Bytes& f) { f[0] = std::byte{99}; }),
                         spoilt(hub::OpenChannel{}, [](Bytes& f) { f.emplace_back(); }),
                         spoilt(hub::Command{.request = Bytes(9)}, [](Bytes& f) { f.pop_back(); }),
                         spoilt(hub::CreateQp{}, [](Bytes& f) { f.back() = std::byte{2}; })};
  for (const Bytes& garbage : cases) {
    const RawClient client(*hub);
    client.Attach();
    client.Write(garbage);
    EXPECT_THAT(client.ReadAll(), testing::HasSubstr("mixed0"));
  }

  const RawClient stale(*hub);
  stale.Write(RawClient::Framed(hub::Hello{hub::kVersion + 1}));
  stale.Write(RawClient::Framed(hub::Attach{}));
  EXPECT_THAT(stale.ReadAll(), testing::HasSubstr("speaks version"));
  Connect(a, b, kRoce);
}

TEST_F(HubTest, DropsWhoeverAsksAndNeverReads) {
  const RawClient client(*hub);
  client.Attach();
  client.Write(RawClient::Framed(hub::OpenChannel{}));
  constexpr std::uint16_t kRoom = 65535;
  const Bytes command = RawClient::Framed(hub::Command{
      a.channel->handle() + 1, kRoom,
      Request(RDMA_USER_CM_CMD_CREATE_ID, rdma_ucm_create_id{.ps = RDMA_PS_TCP}, kRoom)});
  while (client.Write(command)) {
  }
  Connect(a, b, kIb);
}

TEST_F(HubTest, AStoppedProcessLosesDatagramsAndThenConnections) {
  constexpr std::size_t kFlood = 600;  // 150 MiB.
  Process stopped(*hub, "b");
  const Sender datagrams = WireByHand(a, stopped, kIb.port).first;
  const Connection connection = Connect(a, stopped, kIwarp);
  stopped.Pause();
  for (std::size_t i = 0; i < kFlood; ++i) datagrams.Send({}, kLarge);
  Connect(a, b, kRoce);
  EXPECT_THAT(a.TakeLog(), testing::Not(Contains("error 3")));

  for (std::size_t i = 0; i < kFlood; ++i) connection.out.Send({}, kLarge);
  a.Sync();
  EXPECT_THAT(a.TakeLog(), ElementsAre("error 3"));
  stopped.Resume();
  stopped.Expect(kDisconnected);
  EXPECT_NEAR(static_cast<double>(stopped.TakePackets().size()), 512, 16);  // 128 MiB.
}

TEST_F(HubTest, BoundsWhatIsHeldUpOnTheWires) {
  const Connection connection = Connect(a, b, kIwarp);
  const Sender datagrams = WireByHand(a, b, kIb.port).first;
  SetFaults("ib", {.delay = 24h});
  SetFaults("iwarp", {.drop = 1});
  for (int i = 0; i < 300; ++i) {
    datagrams.Send({}, kLarge);
    connection.out.Send({}, kLarge);
  }
  a.Expect(kDisconnected);
  a.Sync();
  EXPECT_NEAR(static_cast<double>(fabric.TakeCensus().timers), 256, 4);  // 64 MiB.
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

// A process that does its work and then waits to be killed. Forked before any thread is started.
class Child {
 public:
  explicit Child(const std::function<void(Fd&)>& work) {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
    signal_ = Fd(ends[0]);
    Fd theirs(ends[1]);
    pid_ = fork();
    if (pid_ != 0) return;
    signal_ = {};
    [&]() noexcept { work(theirs); }();  // A failure must not go on to run the other tests.
    _exit(1);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { Signal(SIGKILL); }

  // Both sides call it, and go on together.
  static void Meet(const Fd& fd) {
    char token = 0;
    if (write(fd.get(), &token, 1) != 1 || read(fd.get(), &token, 1) != 1) _exit(1);
  }
  void Meet() const { Meet(signal_); }

  // Waits until it has died or stopped.
  void Signal(int number) {
    if (pid_ <= 0) return;
    kill(pid_, number);
    waitpid(pid_, nullptr, WUNTRACED);
    if (number == SIGKILL) pid_ = 0;
  }

 private:
  pid_t pid_ = 0;
  Fd signal_;
};

class DeathOfAProcessTest : public testing::Test {
 protected:
  ~DeathOfAProcessTest() override { std::filesystem::remove(path); }

  const std::filesystem::path path = "/tmp/portcap-hub-test-" + std::to_string(getpid());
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
