// What the fabric does with processes that ask too much, stop, or break the rules.

#include <sys/resource.h>
#include <sys/stat.h>

#include <fstream>

#include "portcap/base/blocking_io.h"
#include "portcap/base/file.h"
#include "portcap/fabric/hub/pool.h"
#include "portcap/fabric/hub/test_hub.h"
#include "portcap/ucma/server.h"

namespace portcap::fabric {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::ElementsAre;
using ucma::Server;
using enum CmEventType;

constexpr std::size_t kChunk = 64 << 10;

TEST_F(HubTest, DropsWhoeverBreaksTheProtocol) {
  const auto spoilt = [](hub::ToHub message, const auto& spoil) {
    Bytes fields = hub::Encode(std::move(message)).fields;
    spoil(fields);
    return RawClient::Framed(fields);
  };
  const Bytes cases[] = {ToBytes("GET / HTTP/1.1\r\n\r\n"),
                         RawClient::Framed(Bytes()),
                         RawClient::Framed(hub::Attach{}),
                         RawClient::Framed(hub::SharedPacket{}),
                         RawClient::Framed(hub::Return{}),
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

TEST_F(HubTest, AStoppedProcessLosesDatagramsAndHoldsUpItsStreams) {
  Process stopped(*hub, "b");
  const Sender datagrams = WireByHand(a, stopped, kIb.port).first;
  const Connection connection = Connect(a, stopped, kIwarp);
  stopped.Pause();
  for (int i = 0; i < 100; ++i) connection.out.Send({}, kLarge);
  a.Sync();
  EXPECT_NEAR(static_cast<double>(a.returned), Credit::kWindow, kLarge);
  for (int i = 0; i < 600; ++i) datagrams.Send({}, kLarge);  // 150 MiB.
  Connect(a, b, kRoce);
  EXPECT_THAT(a.TakeLog(), testing::Not(Contains("error 3")));

  stopped.Resume();
  a.uplink->DestroyQp(connection.out.packet.local);
  stopped.Expect(kDisconnected);
  const std::vector<Packet> packets = stopped.TakePackets();
  EXPECT_EQ(std::ranges::count(packets, connection.back.packet.local, &Packet::local), 100);
  EXPECT_NEAR(static_cast<double>(packets.size() - 100), 256, 16);  // 64 MiB.
}

TEST_F(HubTest, BoundsWhatIsHeldUpOnTheWires) {
  const Sender datagrams = WireByHand(a, b, kIb.port).first;
  SetFaults("ib", {.delay = 24h});
  for (int i = 0; i < 300; ++i) datagrams.Send({}, kLarge);
  a.Sync();
  // 64 MiB, of packets of 1 KiB and what is kept with each.
  EXPECT_THAT(fabric.TakeCensus().timers, testing::AllOf(testing::Gt(50000), testing::Lt(65536)));
}

TEST_F(HubTest, TheStreamsOfAProcessThatIgnoresItsCreditShareOneBound) {
  const std::array connections{Connect(a, b, kIwarp), Connect(a, b, kIwarp)};
  Apply({Change::Kind::kSilenceHost, "b"});
  for (const Connection& connection : connections) {
    for (int i = 0; i < 300; ++i) connection.out.Send({}, kLarge);
  }
  EXPECT_EQ(a.Expect(kDisconnected).id, connections[1].client.number());
  EXPECT_FALSE(IsReadable(a.channel->ready_fd()));
}

bool IsInPool(const Packet& packet) {
  const auto address = reinterpret_cast<std::uintptr_t>(packet.content.data());
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (address >= std::stoull(line.substr(line.find('-') + 1), nullptr, 16)) continue;
    return line.find("memfd:portcap-sim") != std::string::npos;
  }
  return false;
}

// Gets its process a shelf.
void Warm(const Sender& sender, Process& receiver) {
  sender.Send({}, kChunk);
  sender.process->Sync();
  receiver.TakePackets(1);
}

TEST_F(HubTest, SlotsComeBackFromArrivalsAndFromLosses) {
  for (const Transport& transport : {kIb, kIwarp}) {
    const Connection connection = Connect(a, b, transport);
    Warm(connection.out, b);
    Sender astray = connection.out;
    astray.packet.local.number = 999;
    for (std::uint32_t i = 0; i < 2 * hub::Pool::kSlotsOnShelf; ++i) {
      astray.Send("lost", kChunk);
      connection.out.Send(std::to_string(i), kChunk);
      const Packet packet = b.TakePackets(1).at(0);
      ASSERT_EQ(TextIn(packet), std::to_string(i));
      ASSERT_TRUE(IsInPool(packet)) << i;
      a.Sync();
    }
  }
}

TEST_F(HubTest, AStoppedReceiverKeepsItsDataAndLeavesSlotsForOthers) {
  Process stopped(*hub, "b");
  const Sender to_stopped = WireByHand(a, stopped, kIb.port).first;
  const Sender to_b = WireByHand(a, b, kIb.port).first;
  Warm(to_b, b);
  stopped.Pause();
  Lines sent;
  for (std::uint32_t i = 0; i < 2 * hub::Pool::kSlotsOnShelf; ++i) {
    to_stopped.Send(sent.emplace_back(std::to_string(i)), kChunk);
  }
  a.Sync();
  to_b.Send("other", kChunk);
  EXPECT_TRUE(IsInPool(b.TakePackets(1).at(0)));
  stopped.Resume();
  EXPECT_EQ(Arrived(stopped), sent);
}

TEST_F(HubTest, WhatIsOnTheWireOutlivesItsSender) {
  for (const char* text : {"first", "second"}) {
    Process sender(*hub, "a");
    Sender out = WireByHand(sender, b, kIb.port).first;
    out.packet.segment_size = 0;
    Warm(WireByHand(sender, b, kRoce.port).first, b);
    SetFaults("ib", {.duplicate = 1, .delay = 100h});
    out.Send(text, 4096);
  }
  fabric.Advance(100h);
  EXPECT_THAT(Arrived(b), ElementsAre("first", "first", "second", "second"));
}

TEST_F(HubTest, ThePoolCannotBeTurnedAgainstIt) {
  const Sender out = WireByHand(a, b, kIb.port).first;
  Warm(out, b);
  hub::HubClient line(Must(hub->Connect()), Must(Poller::Create()));
  Must(line.Start(nullptr));
  const Fd pool = line.TakeDescriptor();
  line.Stop();
  EXPECT_NE(ftruncate(pool.get(), 0), 0);
  Must(WriteAll(pool.get(), std::string(hub::Pool::kSlotsOnShelf * kChunk, '\xff'), "the pool"));

  for (const hub::SharedPacket& theft :
       {hub::SharedPacket{.slot = 0, .size = 8}, hub::SharedPacket{.slot = hub::Pool::kSlots},
        hub::SharedPacket{.slot = hub::Pool::kSlotsOnShelf, .size = UINT32_MAX}}) {
    const RawClient client(*hub);
    client.Write(RawClient::Framed(hub::Hello{}));
    client.Write(RawClient::Framed(hub::Attach{.shares = true}));
    client.Write(RawClient::Framed(hub::Return{UINT32_MAX}));
    client.Write(RawClient::Framed(theft));
    EXPECT_THAT(client.ReadAll(), testing::HasSubstr("mixed0"));
  }
  out.Send("sound", kChunk);
  EXPECT_THAT(Arrived(b), ElementsAre("sound"));
}

// A hub in a process of its own, which has little of one resource.
class StraitenedHubTest : public testing::Test {
 protected:
  // `allowance` is asked in that process, once the hub is running.
  void Start(int resource, const std::function<rlim_t()>& allowance) {
    child.emplace([&](const Fd& parent) {
      const auto hub = Must(Hub::Start(StartFabric()));
      Must(hub->ListenAt(path));
      const rlim_t most = allowance();
      const rlimit limit{most, most};
      if (setrlimit(resource, &limit) != 0) return;
      Child::Meet(parent);
      Child::Meet(parent);
    });
    child->Meet();
  }

  Fd Dial() const { return Must(ConnectToHub(path)); }

  const TemporaryDirectory directory = Must(TemporaryDirectory::CreateIn("/tmp"));
  const std::filesystem::path path = directory.path() / "hub";
  std::optional<Child> child;
};

TEST_F(StraitenedHubTest, FloodsNeitherGrowItNorStallOthers) {
  Start(RLIMIT_AS, [] {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    return pages * static_cast<rlim_t>(getpagesize()) + (rlim_t{512} << 20);
  });
  Process a(Dial(), "a");
  Process b(Dial(), "b");
  Process stopped(Dial(), "b");
  const Sender out = WireByHand(a, stopped, kIb.port).first;
  stopped.Pause();
  for (int i = 0; i < 3072; ++i) {  // 768 MiB.
    out.Send({}, kLarge);
    if (i % 64 == 0) a.Sync();
    if (i % 1024 != 0) continue;
    Process bystander(Dial(), "a");
    Process listener(Dial(), "b");
    Connect(bystander, listener, kIwarp);
  }

  // It asks for large replies, and never reads one.
  const RawClient asker(Dial());
  asker.Attach();
  const std::uint32_t next_handle = Must(a.attachment->channels()->Open())->handle() + 1;
  asker.Write(RawClient::Framed(hub::OpenChannel{}));
  constexpr std::uint16_t kRoom = 65535;
  const Bytes command = RawClient::Framed(hub::Command{
      next_handle, kRoom,
      Request(RDMA_USER_CM_CMD_CREATE_ID, rdma_ucm_create_id{.ps = RDMA_PS_TCP}, kRoom)});
  while (asker.Write(command)) {
  }
  Connect(a, b, kIb);
}

TEST_F(StraitenedHubTest, WithoutDescriptorsItRefusesCallersAndDoesNotSpin) {
  Start(RLIMIT_NOFILE, [] { return static_cast<rlim_t>(Fd(dup(0)).get()) + 1; });
  std::optional<Process> first(std::in_place, Dial(), "a");
  EXPECT_THAT(Attachment::Open(Dial(), "a"), FailsWith(ErrorCode::kUnavailable, "descriptor"));
  {
    const std::array silent{Dial(), Dial()};
    EXPECT_TRUE(child->Rests());
    first->Sync();
  }
  EXPECT_THAT(Attachment::Open(Dial(), "a"), FailsWith(ErrorCode::kUnavailable, "descriptor"));
  first.reset();
  EXPECT_TRUE(Attachment::Open(Dial(), "a"));
}

// These are the same for a process of a hub, which would only take longer to reach them.
class LimitsTest : public testing::Test {
 protected:
  // How often it succeeds, and the errno that it then fails with.
  template <typename Call>
  static std::pair<std::size_t, int> Exhaust(const Call& call) {
    for (std::size_t count = 0;; ++count) {
      if (const int os_error = call()) return {count, os_error};
    }
  }

  int Run(ByteView request) { return channel->Execute(request, WritableBytesOf(reply)); }

  static sockaddr_in6 Address(std::string_view ip) {
    return Load<sockaddr_in6>(BytesOf(SocketAddress(ip)));
  }

  Fabric fabric = Must(Fabric::Start(BuiltinFabric(), Fabric::Pace::kStepped));
  const Fabric::HostHandles handles = Must(fabric.HandlesOn("b"));
  const std::shared_ptr<Channel> channel = Must(handles.channels->Open());
  const Bytes create = Request(RDMA_USER_CM_CMD_CREATE_ID,
                               rdma_ucm_create_id{.uid = 1, .ps = RDMA_PS_UDP}, sizeof reply);
  std::uint32_t reply = 0;
};

TEST_F(LimitsTest, Ids) {
  CmId listener = Must(CmId::Create(channel));
  Must(listener.Bind(SocketAddress(kIb.address)));
  Must(listener.Listen(1));
  EXPECT_EQ(Exhaust([&] { return Run(create); }), std::pair(Server::kMaxIds - 1, ENOMEM));
  EXPECT_EQ(CmId::Create(Must(handles.channels->Open())).error().os_error, ENOMEM);

  const std::shared_ptr<Channel> other = Must(Must(fabric.ChannelsOf("a"))->Open());
  const auto next = [&](Channel& on) {
    fabric.Advance({});
    return Must(AwaitEvent(on, Deadline({}))).value().type;
  };
  const auto call = [&] {
    CmId id = Must(CmId::Create(other));
    Must(id.ResolveAddress({}, SocketAddress(kIb.address), Deadline(kTimeout)));
    next(*other);
    Must(id.ResolveRoute(Deadline(kTimeout)));
    next(*other);
    Must(id.Connect({.qp_number = 8}));
    return id;
  };
  const CmId refused = call();
  EXPECT_EQ(next(*other), kRejected);

  Must(Execute(*channel, RDMA_USER_CM_CMD_DESTROY_ID, rdma_ucm_destroy_id{.id = reply}));
  const CmId heard = call();
  EXPECT_EQ(next(*channel), kConnectRequest);
}

TEST_F(LimitsTest, Channels) {
  std::vector<std::unique_ptr<Channel>> held;
  const auto open = [&] {
    auto opened = handles.channels->Open();
    if (!opened) return opened.error().os_error;
    held.push_back(*std::move(opened));
    return 0;
  };
  EXPECT_EQ(Exhaust(open), std::pair(Server::kMaxSessions - 1, EMFILE));
  EXPECT_TRUE(Must(fabric.ChannelsOf("b"))->Open());
  held.pop_back();
  EXPECT_EQ(open(), 0);
}

TEST_F(LimitsTest, UnreadEvents) {
  ASSERT_EQ(Run(create), 0);
  const Bytes resolve =
      Request(RDMA_USER_CM_CMD_RESOLVE_IP,
              rdma_ucm_resolve_ip{.dst_addr = Address("192.0.2.99"), .id = reply}, 0);
  const auto fail_to_resolve = [&] {
    fabric.Advance({});
    return Run(resolve);
  };
  EXPECT_EQ(Exhaust(fail_to_resolve), std::pair(Server::kMaxEvents, ENOBUFS));
  EXPECT_EQ(Must(AwaitEvent(*channel, Deadline({}))).value().type, kAddrError);
  EXPECT_EQ(fail_to_resolve(), 0);
}

TEST_F(LimitsTest, Memberships) {
  ASSERT_EQ(Run(create), 0);
  const std::uint32_t id = reply;
  Must(Execute(*channel, RDMA_USER_CM_CMD_BIND_IP,
               rdma_ucm_bind_ip{.addr = Address(kIb.address), .id = id}));
  const Bytes join = Request(RDMA_USER_CM_CMD_JOIN_IP_MCAST,
                             rdma_ucm_join_ip_mcast{.addr = Address("239.1.1.1"), .id = id}, 4);
  EXPECT_EQ(Exhaust([&] { return Run(join); }), std::pair(Server::kMaxMemberships, ENOMEM));
  Must(Execute(*channel, RDMA_USER_CM_CMD_LEAVE_MCAST, rdma_ucm_destroy_id{.id = reply}));
  EXPECT_EQ(Run(join), 0);
}

TEST_F(LimitsTest, QpsAndTheirGroups) {
  Uplink& uplink = *handles.uplink;
  const int device = *FindPort(uplink.host()->table, kIb.port)->device.index;
  QpName last;
  const auto create_qp = [&] {
    const Result<QpName> made = uplink.CreateQp(device, false);
    last = made.value_or(last);
    return made ? 0 : made.error().os_error;
  };
  EXPECT_EQ(Exhaust(create_qp), std::pair(kMaxQps, ENOMEM));

  std::array<std::uint32_t, 4> group{0xff};
  const auto attach = [&] {
    ++group.back();
    const Result<void> done = uplink.JoinGroup(last, 1, Load<Gid>(BytesOf(group)));
    return done ? 0 : done.error().os_error;
  };
  EXPECT_EQ(Exhaust(attach), std::pair(kMaxAttachments, ENOMEM));
  uplink.DestroyQp(last);
  EXPECT_EQ(create_qp(), 0);
  EXPECT_EQ(attach(), 0);
}

}  // namespace
}  // namespace portcap::fabric
