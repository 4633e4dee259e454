#include "portcap/consumer/connect.h"

#include "portcap/addr/test_host.h"
#include "portcap/base/testing.h"
#include "portcap/consumer/connect/explain.h"
#include "portcap/consumer/listener.h"
#include "portcap/provider/interfaces.h"
#include "portcap/ucma/scripted_channel.h"

namespace portcap {
namespace {

using Event = CmEventType;
using enum ErrorCode;
using enum Protocol;

TEST(ExplainTest, EveryTransportGivesTheSameCodes) {
  struct Case {
    Protocol protocol;
    std::optional<CmEventType> event;  // Empty where a command fails, with -status.
    int status;
    ErrorCode code;
    std::string words;  // In the cause or the remedy.
    std::string data;
  };
  const Case cases[] = {
      {kRoce, Event::kRejected, 8, kNoListener, "RDMA port 4420 (REJECTED, status 8)"},
      {kIwarp, Event::kRejected, -ECONNREFUSED, kNoListener, "RDMA port 4420"},
      {kIwarp, {}, -ECONNREFUSED, kNoListener, "RDMA port 4420"},
      {kInfiniBand, Event::kRejected, 28, kRejected, "refused"},
      {kIwarp, Event::kRejected, -ECONNRESET, kRejected, "refused"},
      {kIwarp, Event::kRejected, -ECONNREFUSED, kRejected, "refused", "busy"},
      {kRoce, Event::kRejected, 4, kDisconnected, "gave up"},
      {kInfiniBand, Event::kRejected, 10, kRejected, "old connection"},
      {kInfiniBand, Event::kRejected, 12, kRejected, "GID or pkey"},
      {kRoce, Event::kUnreachable, -ETIMEDOUT, kUnreachable, "4791"},
      {kInfiniBand, Event::kUnreachable, -ETIMEDOUT, kUnreachable, "partition"},
      {kIwarp, {}, -EHOSTUNREACH, kUnreachable, "TCP"},
      {kRoce, Event::kAddrError, -ENODEV, kNoRdmaPort, "portcap route 192.0.2.2"},
      {kRoce, {}, -ENODEV, kNoRdmaPort, "portcap route 192.0.2.2"},
      {kRoce, {}, -ENETUNREACH, kNoRoute, "no route"},
      {kInfiniBand, Event::kRouteError, -ETIMEDOUT, kUnreachable, "subnet manager"},
      {kInfiniBand, {}, -EAGAIN, kPortDown, "no subnet manager"},
      {kRoce, {}, -EAGAIN, kSystem, "cannot try"},
      {kIwarp, {}, -ECONNRESET, kDisconnected, "gave up"},
      {kRoce, Event::kDeviceRemoval, 0, kDeviceRemoved, "dev0 was removed"},
      {kRoce, {}, -ENXIO, kDeviceRemoved, "dev0 was removed"}};
  const Endpoint peer{Ip("192.0.2.2"), 4420};
  for (const Case& c : cases) {
    const Port port{.device = {.name = "dev0"}, .caps = CapsOf(c.protocol)};
    const Error error =
        c.event
            ? ExplainEvent({*c.event, 0, c.status, {.private_data = ToBytes(c.data)}}, port, peer)
            : ExplainCommand(SystemError("try", -c.status), port, peer);
    EXPECT_EQ(NameOf(error.code), NameOf(c.code)) << error.cause;
    EXPECT_THAT(error.cause + "\n" + error.remedy, testing::HasSubstr(c.words));
    EXPECT_EQ(error.os_error, std::max(-c.status, 0)) << error.cause;
  }
  EXPECT_EQ(ExplainCompletion({.status = IBV_WC_RETRY_EXC_ERR}, peer).code, kUnreachable);
  EXPECT_EQ(ExplainCompletion({.status = IBV_WC_WR_FLUSH_ERR}, peer).code, kDisconnected);
  EXPECT_EQ(ExplainCompletion({.status = IBV_WC_REM_ACCESS_ERR}, peer).code, kTransferFailed);
}

// Verbs objects that do nothing, but are counted.
int live_objects = 0;
std::vector<ibv_qp_attr> moves;
ibv_context idle_device{.ops = {.poll_cq = [](ibv_cq*, int, ibv_wc*) { return 0; }}};

template <typename T, typename... Arguments>
T* New(Arguments... /*unused*/) {
  ++live_objects;
  auto* object = new T{};
  if constexpr (requires { object->fd; }) object->fd = -1;
  if constexpr (std::is_same_v<T, ibv_cq>) object->context = &idle_device;
  return object;
}

template <typename T>
int Delete(T* object) {
  --live_objects;
  delete object;
  return 0;
}

int RecordMove(ibv_qp* /*qp*/, ibv_qp_attr* attributes, int /*mask*/) {
  moves.push_back(*attributes);
  return 0;
}

constexpr BaseVerbs kVerbs{.open_device = New,
                           .close_device = Delete,
                           .alloc_pd = New,
                           .dealloc_pd = Delete,
                           .create_comp_channel = New,
                           .destroy_comp_channel = Delete,
                           .create_cq = New,
                           .destroy_cq = Delete,
                           .create_qp = New,
                           .modify_qp = RecordMove,
                           .destroy_qp = Delete};

struct ScriptedSource : ChannelSource {
  std::shared_ptr<Script> script = std::make_shared<Script>();

  Result<std::unique_ptr<Channel>> Open() override {
    return std::make_unique<ScriptedChannel>(script);
  }
};

// A host with a RoCE port at 192.0.2.1 and an iWARP port at 198.51.100.1.
class ConnectTest : public testing::Test {
 protected:
  ConnectTest() {
    TestHost host;
    host.AddLink("eth0", {"192.0.2.1/24"});
    host.AddLink("eth1", {"198.51.100.1/24"});
    host.AddPort("roce0", kRoce, "eth0", {V2(3, "192.0.2.1", "eth0")}).device.read_depth = {8, 8};
    host.AddPort("iw0", kIwarp, "eth1", {{0, {}, GidType::kIwarp, "eth1"}});
    environment = {FixedHostSource(host),
                   source,
                   {nullptr, [](void*, const InterfaceGuid* guid, const PortName*) -> const void* {
                      return *guid == BaseVerbs::kGuid ? &kVerbs : nullptr;
                    }}};
    environment.linger = {};
    moves.clear();
  }
  void TearDown() override { EXPECT_EQ(live_objects, 0); }

  // The CM resolves to this device, and then says `last`.
  void Stage(std::uint32_t device, CmEventType last, std::uint32_t status = 0) {
    const auto address = [](const char* text) {
      return Load<__kernel_sockaddr_storage>(BytesOf(Endpoint{Ip(text)}.ToSockaddr()));
    };
    script.Answer(
        RDMA_USER_CM_CMD_QUERY,
        rdma_ucm_query_addr_resp{.port_num = 1,
                                 .src_addr = address(device == 0 ? "192.0.2.1" : "198.51.100.1"),
                                 .dst_addr = address("192.0.2.2"),
                                 .ibdev_index = device});
    for (const CmEventType type : {Event::kAddrResolved, Event::kRouteResolved, last}) {
      script.events.push_back(
          {.event = static_cast<std::uint32_t>(type),
           .status = type == last ? status : 0,
           .param = {.conn = {.responder_resources = 4, .initiator_depth = 12}}});
    }
  }

  const std::shared_ptr<ScriptedSource> source = std::make_shared<ScriptedSource>();
  Script& script = *source->script;
  Environment environment;
};

TEST_F(ConnectTest, OnRoceMovesTheQpAndConfirms) {
  Stage(0, Event::kConnectResponse);
  script.Answer(
      RDMA_USER_CM_CMD_INIT_QP_ATTR,
      ib_uverbs_qp_attr{.ah_attr = {.grh = {.sgid_index = 3}}, .alt_ah_attr = {.dlid = 9}});
  const Connection connection = Must(Connect("192.0.2.2:1", {}, environment));
  EXPECT_EQ(connection.path().port.Name(), "roce0/1");
  EXPECT_EQ(connection.read_depths(), (ReadDepths{8, 4}));
  ASSERT_EQ(moves.size(), 3);
  EXPECT_EQ(moves[0].qp_access_flags,
            IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC);
  EXPECT_EQ(std::tuple(moves[1].ah_attr.grh.sgid_index, moves[1].alt_ah_attr.dlid,
                       moves[1].max_dest_rd_atomic),
            std::tuple(3, 9, 4));
  EXPECT_EQ(script.Asked<rdma_ucm_accept>(RDMA_USER_CM_CMD_ACCEPT).size(), 1);
}

TEST_F(ConnectTest, FollowsTheCmToAnotherPortAndOnIwarpLeavesItTheQp) {
  Stage(1, Event::kEstablished);
  const Connection connection = Must(Connect("192.0.2.2:1", {}, environment));
  EXPECT_EQ(connection.path().port.Name(), "iw0/1");
  EXPECT_EQ(connection.read_depths(), (ReadDepths{4, 12}));
  EXPECT_EQ(moves.size(), 1);
  EXPECT_EQ(script.Asked<rdma_ucm_accept>(RDMA_USER_CM_CMD_ACCEPT).size(), 0);
}

TEST_F(ConnectTest, RefusesWhatCannotWorkBeforeAskingTheCm) {
  EXPECT_THAT(Connect("203.0.113.1:1", {}, environment), FailsWith(kNoRoute, "203.0.113.1"));
  EXPECT_THAT(Connect("192.0.2.2:0", {}, environment), FailsWith(kInvalidArgument, "no port"));
  EXPECT_THAT(Connect(std::vector<Endpoint>{}, {}, environment),
              FailsWith(kInvalidArgument, "no address"));
  EXPECT_THAT(Connect("192.0.2.2:1", {.private_data = Bytes(57)}, environment),
              FailsWith(kInvalidArgument,
                        "57 bytes of private data given, but a request on roce0/1 carries 56"));
  EXPECT_EQ(script.Asked<rdma_ucm_resolve_addr>(RDMA_USER_CM_CMD_RESOLVE_ADDR).size(), 0);
}

TEST_F(ConnectTest, ReportsTheCandidateThatGotFurthest) {
  const std::vector<Endpoint> peers{{Ip("2001:db8::2"), 1}, {Ip("192.0.2.2"), 1}};
  const ConnectionOptions options{.timeout = {}, .source = Ip("192.0.2.1")};
  EXPECT_THAT(Connect(peers, options, environment),
              FailsWith(kTimedOut, "192.0.2.2:1: 192.0.2.2 does not answer ARP"));
  Stage(0, Event::kRejected, 8);
  EXPECT_THAT(Connect(peers, options, environment), FailsWith(kNoListener, "status 8"));
}

TEST_F(ConnectTest, LooksForANeighbourASecondAtATime) {
  script.events.push_back({.event = static_cast<std::uint32_t>(Event::kAddrError),
                           .status = static_cast<std::uint32_t>(-ETIMEDOUT)});
  Stage(0, Event::kConnectResponse);
  Must(Connect("192.0.2.2:1", {}, environment));
  const auto lookups = script.Asked<rdma_ucm_resolve_addr>(RDMA_USER_CM_CMD_RESOLVE_ADDR);
  ASSERT_EQ(lookups.size(), 2);
  EXPECT_LE(lookups[0].timeout_ms, 1000);
}

TEST_F(ConnectTest, NeedsAProviderWithTheBaseVerbs) {
  for (const Provider provider :
       {Provider{},
        Provider{nullptr, [](void*, const InterfaceGuid*, const PortName*) -> const void* {
                   return nullptr;
                 }}}) {
    Stage(0, Event::kConnectResponse);
    script.events.pop_back();
    environment.provider = provider;
    EXPECT_THAT(Connect("192.0.2.2:1", {}, environment), FailsWith(kUnsupported, "base verbs"));
  }
}

TEST_F(ConnectTest, AListenerSaysWhyItCannotListen) {
  const std::tuple<const char*, int, ErrorCode> cases[] = {
      {"192.0.2.1:1", EADDRINUSE, kAddressInUse},
      {":1", EADDRNOTAVAIL, kAddressInUse},
      {"192.0.2.9:1", EADDRNOTAVAIL, kAddressNotLocal},
      {"192.0.2.1:1", ENODEV, kNoRdmaPort},
      {"[fe80::1]:1", 0, kInvalidArgument}};
  for (const auto& [local, os_error, code] : cases) {
    script.errors = {{RDMA_USER_CM_CMD_BIND, os_error}};
    EXPECT_THAT(Listener::Open(local, environment), FailsWith(code, "")) << local;
  }
}

TEST_F(ConnectTest, AListenerDrawsAgainOnlyForPortZero) {
  script.errors[RDMA_USER_CM_CMD_LISTEN] = EADDRINUSE;
  for (const auto& [local, tries] : {std::pair("192.0.2.1:1", 1), std::pair("192.0.2.1:0", 16)}) {
    script.requests.clear();
    EXPECT_THAT(Listener::Open(local, environment), FailsWith(kAddressInUse, "taken"));
    EXPECT_EQ(script.Asked<rdma_ucm_bind>(RDMA_USER_CM_CMD_BIND).size(), tries);
  }
}

}  // namespace
}  // namespace portcap
