// What the server adds to Linux's rules: clients are kept apart, and no request is trusted.
// tests/differential compares the rest with a kernel.

#include "portcap/ucma/server.h"

#include <endian.h>

#include <random>

#include "portcap/cma/test_context.h"
#include "portcap/ucma/cm_id.h"
#include "portcap/ucma/kernel_channel.h"
#include "portcap/ucma/port_query.h"

namespace portcap::ucma {
namespace {

using cma::Refused;

class SessionChannel final : public Channel {
 public:
  SessionChannel(Server& server, std::uint64_t process)
      : session_(server.Open({process}, [this](bool now) { ready = now; })) {}

  int Execute(ByteView request, std::span<std::byte> reply) override {
    const Result<void> done = session_->Execute(request, reply);
    return done ? 0 : done.error().os_error;
  }
  int ready_fd() const override { return -1; }
  std::uint32_t handle() const override { return session_->handle(); }

  bool ready = false;

 private:
  const std::unique_ptr<Session> session_;
};

template <Plain Command>
Bytes Request(std::uint32_t number, const Command& command) {
  const rdma_ucm_cmd_hdr header{number, sizeof command, sizeof(rdma_ucm_event_resp)};
  Bytes request(sizeof header + sizeof command);
  std::ranges::copy(BytesOf(command), std::ranges::copy(BytesOf(header), request.begin()).out);
  return request;
}

class ServerTest : public testing::Test {
 protected:
  std::shared_ptr<SessionChannel> Open(std::uint64_t process) {
    return std::make_shared<SessionChannel>(server_, process);
  }

  int Send(Channel& channel, ByteView request) {
    return channel.Execute(request, WritableBytesOf(reply_));
  }

  CmEvent Next(Channel& channel) {
    context_.Settle();
    return Must(AwaitEvent(channel, Deadline({}))).value();
  }

  CmId Call(const std::shared_ptr<Channel>& channel, std::string_view address) {
    CmId id = Must(CmId::Create(channel));
    Must(id.ResolveAddress({}, Endpoint{Ip(address), 7471}.ToSockaddr(), Deadline(kForever)));
    Next(*channel);
    Must(id.ResolveRoute(Deadline(kForever)));
    Next(*channel);
    Must(id.Connect({.qp_number = 8}));
    context_.Settle();
    return id;
  }

  // Id 0, which is left for its channel to destroy.
  void ListenOn(Channel& channel) {
    const rdma_ucm_bind_ip bind{.addr = {.sin6_family = AF_INET, .sin6_port = htobe16(7471)}};
    ASSERT_EQ(Send(channel, Request(RDMA_USER_CM_CMD_CREATE_ID,
                                    rdma_ucm_create_id{.uid = 1, .ps = RDMA_PS_TCP})),
              0);
    ASSERT_EQ(Send(channel, Request(RDMA_USER_CM_CMD_BIND_IP, bind)), 0);
    ASSERT_EQ(Send(channel, Request(RDMA_USER_CM_CMD_LISTEN, rdma_ucm_listen{})), 0);
  }

  cma::TestContext context_{cma::ThreeKinds()};
  Server server_{context_.manager};
  rdma_ucm_event_resp reply_{};
};

TEST_F(ServerTest, NoClientCanTouchAnothersIds) {
  const auto owner = Open(1);
  const auto stranger = Open(2);
  ListenOn(*owner);
  EXPECT_EQ(Send(*stranger, Request(RDMA_USER_CM_CMD_DESTROY_ID, rdma_ucm_destroy_id{})), EINVAL);
  EXPECT_EQ(Send(*stranger, Request(RDMA_USER_CM_CMD_QUERY, rdma_ucm_query{})), EINVAL);
  const Bytes migrate =
      Request(RDMA_USER_CM_CMD_MIGRATE_ID, rdma_ucm_migrate_id{.fd = owner->handle()});
  EXPECT_EQ(Send(*stranger, migrate), ENOENT);
  EXPECT_EQ(Send(*Open(1), migrate), 0);
}

TEST_F(ServerTest, AClientThatDiesRejectsTheRequestsItHadNotRead) {
  for (const auto& [address, status] : {std::pair("192.0.2.1", 28), {"203.0.113.1", -ECONNRESET}}) {
    auto doomed = Open(1);
    ListenOn(*doomed);
    const auto peer = Open(2);
    const CmId id = Call(peer, address);
    EXPECT_TRUE(doomed->ready);
    doomed.reset();
    const CmEvent event = Next(*peer);
    EXPECT_EQ(event.type, CmEventType::kRejected);
    EXPECT_EQ(event.status, status);
    EXPECT_FALSE(peer->ready);
    EXPECT_EQ(context_.manager.TakeCensus().ids, 1U);
  }
}

TEST_F(ServerTest, NeverReadsPastARequestOrFollowsItsPointers) {
  const auto channel = Open(1);
  ListenOn(*channel);
  const Bytes query = Request(RDMA_USER_CM_CMD_QUERY, rdma_ucm_query{.response = 0xdead0000});
  EXPECT_EQ(Send(*channel, query), 0);
  EXPECT_EQ(channel->Execute(query, {}), EFAULT);

  Bytes cut(query.begin(), query.end() - 1);
  EXPECT_EQ(Send(*channel, cut), EINVAL);
  cut[offsetof(rdma_ucm_cmd_hdr, in)] = {};
  EXPECT_EQ(Send(*channel, cut), EINVAL);

  const rdma_ucm_set_option pointed{.optval = 0xdead0000, .optlen = 1};
  EXPECT_EQ(Send(*channel, Request(RDMA_USER_CM_CMD_SET_OPTION, pointed)), EINVAL);
}

TEST_F(ServerTest, GarbageLeavesNothingBehind) {
  std::mt19937 random(1);
  std::set<std::uint32_t> succeeded;
  for (int round = 0; round < 200; ++round) {
    const std::array channels{Open(1), Open(1)};
    ListenOn(*channels[0]);
    const CmId caller = Call(channels[1], round % 2 == 0 ? "198.51.100.1" : "203.0.113.1");
    for (int step = 0; step < 200; ++step) {
      std::array<std::uint32_t, 80> words{};
      for (std::uint32_t& word : words) word = random() % 4 != 0 ? 0 : random() % 4;
      const auto command = static_cast<std::uint32_t>(random() % 24);
      if (Send(*channels.at(random() % 2), Request(command, words)) == 0) succeeded.insert(command);
      context_.Settle();
    }
  }
  context_.timer_queue.Advance(std::chrono::minutes(5));
  EXPECT_GE(succeeded.size(), 12U);
  const cma::Manager::Census left = context_.manager.TakeCensus();
  EXPECT_EQ(left.ids + left.port_numbers + left.handshakes + context_.timer_queue.pending(), 0U);
}

TEST_F(ServerTest, BothChannelsAnswerThePortQueryFromTheTable) {
  const Host host = cma::ThreeKinds();
  const std::shared_ptr<Channel> kernels =
      Must(KernelChannelSource(FixedHostSource(host), "/dev/null")->Open());
  for (const auto& channel : {kernels, std::shared_ptr<Channel>(Open(1))}) {
    for (const Port& port : host.table.ports) {
      EXPECT_EQ(Must(QueryPortCaps(*channel, 7, port.number)), port.caps) << port.Name();
    }
    EXPECT_THAT(QueryPortCaps(*channel, 7, 4), Refused(ENODEV));
    EXPECT_THAT(QueryPortCaps(*channel, 8, 1), Refused(ENODEV));
    EXPECT_EQ(Send(*channel, Request(kQueryPortCommand, std::uint32_t{})), EINVAL);
  }
}

TEST_F(ServerTest, ThePortQuerysBitsAreFixed) {
  ASSERT_EQ(
      Send(*Open(1), Request(kQueryPortCommand, PortQuery{.device_index = 7, .port_number = 2})),
      0);
  const auto roce = Load<PortQueryReply>(BytesOf(reply_));
  EXPECT_EQ(roce.present, 0x0aa15U);
  EXPECT_EQ(roce.known, 0x1bfffU);
}

TEST(ServerQuirkTest, ThePkeyOfARoceIdIsZeroOnlyWithTheQuirk) {
  for (const bool quirk : {true, false}) {
    cma::Settings settings;
    settings.quirks.Set(cma::Quirk::kZeroPkeyOnRoce, quirk);
    cma::TestContext context(cma::ThreeKinds(), settings);
    Server server(context.manager);
    CmId id = Must(CmId::Create(std::make_shared<SessionChannel>(server, 1)));
    Must(id.Bind(Endpoint{Ip("198.51.100.1")}.ToSockaddr()));
    const Endpoint source = Endpoint::FromSockaddr(Must(id.QueryGids()).source).value();
    EXPECT_EQ(std::get<IbAddress>(source.address).pkey, quirk ? Pkey{} : kDefaultPkey);
  }
}

}  // namespace
}  // namespace portcap::ucma
