#include "portcap/ucma/cm_id.h"

#include <netinet/in.h>

#include <functional>

#include "portcap/base/testing.h"
#include "portcap/ucma/kernel_channel.h"
#include "portcap/ucma/scripted_channel.h"

namespace portcap {
namespace {

class CmIdTest : public testing::Test {
 protected:
  CmId Create(std::uint32_t number = 7) {
    script->Answer(RDMA_USER_CM_CMD_CREATE_ID, rdma_ucm_create_id_resp{number});
    return Must(CmId::Create(channel));
  }

  const std::shared_ptr<Script> script = std::make_shared<Script>();
  const std::shared_ptr<Channel> channel = std::make_shared<ScriptedChannel>(script, 40);
};

TEST_F(CmIdTest, EachMethodSendsItsCommandAndKeepsItsErrno) {
  CmId id = Create();
  const sockaddr_storage address{.ss_family = AF_INET};
  const Deadline deadline(kForever);
  const auto outcome = [](const auto& result) { return result ? Result<void>() : result.error(); };
  struct Case {
    std::uint32_t command;
    std::size_t size;  // The ABI's, as is the place of the id.
    std::size_t id_at;
    std::function<Result<void>()> call;
  };
  const Case cases[] = {{4, 8, 0, [&] { return id.ResolveRoute(deadline); }},
                        {6, 288, 272, [&] { return id.Connect({}); }},
                        {7, 8, 0, [&] { return id.Listen(1); }},
                        {8, 296, 280, [&] { return id.Accept({}); }},
                        {8, 296, 280, [&] { return id.Confirm(); }},
                        {9, 264, 0, [&] { return id.Reject({}); }},
                        {10, 4, 0, [&] { return id.Disconnect(); }},
                        {11, 16, 8, [&] { return outcome(id.QueryQpAttributes(1)); }},
                        {14, 24, 8, [&] { return id.RestrictToFamily(); }},
                        {19, 16, 8, [&] { return outcome(id.QueryGids()); }},
                        {20, 136, 0, [&] { return id.Bind(address); }},
                        {21, 272, 0, [&] { return id.ResolveAddress({}, address, deadline); }}};
  for (const Case& c : cases) {
    SCOPED_TRACE(c.command);
    script->errors.clear();
    EXPECT_TRUE(c.call());
    const ByteView request = script->requests.back();
    EXPECT_EQ(Load<rdma_ucm_cmd_hdr>(request).cmd, c.command);
    EXPECT_EQ(Load<rdma_ucm_cmd_hdr>(request).in, c.size);
    EXPECT_EQ(Load<std::uint32_t>(request.subspan(sizeof(rdma_ucm_cmd_hdr) + c.id_at)), 7);
    script->errors[c.command] = ENXIO;
    EXPECT_EQ(c.call().error().os_error, ENXIO);
  }
}

TEST_F(CmIdTest, KeepsToWhatTheKernelInsistsOn) {
  CmId id = Create();
  EXPECT_NE(script->Asked<rdma_ucm_create_id>(RDMA_USER_CM_CMD_CREATE_ID).at(0).uid, 0);

  for (const auto& [family, size] :
       {std::pair<sa_family_t, int>(AF_INET, 16), {AF_INET6, 28}, {AF_IB, 48}}) {
    Must(id.ResolveAddress({}, {.ss_family = family}, Deadline({})));
    const auto sent = script->Asked<rdma_ucm_resolve_addr>(RDMA_USER_CM_CMD_RESOLVE_ADDR).back();
    EXPECT_EQ(std::tuple(sent.src_size, sent.dst_size, sent.timeout_ms), std::tuple(0, size, 1));
  }

  Must(id.Accept({.qp_number = 9,
                  .initiator_depth = 2,
                  .responder_resources = 3,
                  .private_data = Bytes(255, std::byte{'x'})}));
  Must(id.Confirm());
  const auto accepts = script->Asked<rdma_ucm_accept>(RDMA_USER_CM_CMD_ACCEPT);
  const rdma_ucm_conn_param& answer = accepts.at(0).conn_param;
  EXPECT_NE(accepts[0].uid, 0);
  EXPECT_EQ(
      std::tuple(answer.valid, answer.qp_num, answer.initiator_depth, answer.responder_resources,
                 answer.private_data_len, answer.private_data[254]),
      std::tuple(1, 9, 2, 3, 255, 'x'));
  EXPECT_EQ(accepts.at(1).conn_param.valid, 0);
  EXPECT_THAT(id.Reject(Bytes(256)), FailsWith(ErrorCode::kSystem, "255 bytes"));
}

TEST_F(CmIdTest, EachIdIsDestroyedOnceOnItsOwnChannel) {
  const auto other = std::make_shared<Script>();
  {
    CmId id = Create(1);
    id = Create(2);
    CmId request = CmId::Adopt(channel, {.id = 3});
    Must(request.MigrateTo(std::make_shared<ScriptedChannel>(other)));
    other->errors[RDMA_USER_CM_CMD_MIGRATE_ID] = ENOMEM;
    EXPECT_FALSE(id.MigrateTo(std::make_shared<ScriptedChannel>(other)));
  }
  const auto id_is = [](int id) { return testing::Field(&rdma_ucm_destroy_id::id, id); };
  EXPECT_THAT(script->Asked<rdma_ucm_destroy_id>(RDMA_USER_CM_CMD_DESTROY_ID),
              testing::ElementsAre(id_is(1), id_is(2)));
  EXPECT_THAT(other->Asked<rdma_ucm_destroy_id>(RDMA_USER_CM_CMD_DESTROY_ID),
              testing::ElementsAre(id_is(3)));
  EXPECT_EQ(other->Asked<rdma_ucm_migrate_id>(RDMA_USER_CM_CMD_MIGRATE_ID).at(0).fd, 40);
}

TEST_F(CmIdTest, ReadsEventsAndBindings) {
  script->events.push_back(
      {.id = 5,
       .event = 8,
       .status = static_cast<std::uint32_t>(-ECONNRESET),
       .param = {.conn = {.private_data = {'n', 'o', '!'}, .private_data_len = 2}}});
  const CmEvent event = Must(AwaitEvent(*channel, Deadline({}))).value();
  EXPECT_EQ(std::tuple(event.type, event.id, event.status, event.parameters.private_data),
            std::tuple(CmEventType::kRejected, 5, -ECONNRESET, ToBytes("no")));
  EXPECT_FALSE(Must(AwaitEvent(*channel, Deadline({}))).has_value());
  script->errors[RDMA_USER_CM_CMD_GET_EVENT] = EACCES;
  EXPECT_THAT(AwaitEvent(*channel, Deadline(kForever)), FailsWith(ErrorCode::kSystem, "event"));

  const CmId id = Create();
  const rdma_ucm_query_addr_resp reply{
      .node_guid = htobe64(0x1122), .port_num = 2, .ibdev_index = 0};
  script->Answer(RDMA_USER_CM_CMD_QUERY, reply);
  EXPECT_EQ(Must(id.QueryBinding()).device_index, 0);
  script->Answer(RDMA_USER_CM_CMD_QUERY, reply, offsetof(rdma_ucm_query_addr_resp, ibdev_index));
  const CmBinding old = Must(id.QueryBinding());
  EXPECT_EQ(std::tuple(old.device_index, old.node_guid, old.port),
            std::tuple(std::optional<int>(), 0x1122, 2));
}

// Otherwise a program that has lost LD_PRELOAD would reach siw without the probe.
TEST(KernelChannelTest, SimsVariableAloneDoesNotHideTheKernel) {
  setenv("PORTCAP_SIM", "/nonexistent", 1);
  EXPECT_TRUE(KernelChannelSource(FixedHostSource({}))->is_kernel());
  unsetenv("PORTCAP_SIM");
}

TEST(KernelChannelTest, SaysWhatToLoadWhenTheNodeIsMissing) {
  const auto channel = KernelChannelSource(FixedHostSource({}), "/nonexistent/rdma_cm")->Open();
  ASSERT_THAT(channel, FailsWith(ErrorCode::kUnavailable, "/nonexistent/rdma_cm"));
  EXPECT_THAT(channel.error().remedy, testing::HasSubstr("modprobe rdma_ucm"));
}

// /dev/null takes any write, so each refusal is the channel's own.
TEST(KernelChannelTest, NeverPointsTheKernelBeyondABuffer) {
  const std::unique_ptr<Channel> channel =
      Must(KernelChannelSource(FixedHostSource({}), "/dev/null")->Open());
  struct {
    rdma_ucm_cmd_hdr header{.cmd = RDMA_USER_CM_CMD_SET_OPTION};
    rdma_ucm_set_option command{.optlen = 8};
    std::uint64_t value = 0;
  } request;
  EXPECT_EQ(channel->Execute(BytesOf(request), {}), 0);
  request.command.optlen = 9;
  EXPECT_EQ(channel->Execute(BytesOf(request), {}), EINVAL);
  EXPECT_EQ(channel->Execute(BytesOf(rdma_ucm_cmd_hdr{.out = 4}), {}), EFAULT);
  EXPECT_EQ(channel->Execute(Bytes(1 << 16), {}), EINVAL);
}

}  // namespace
}  // namespace portcap
