// Where the drivers of real cards differ from rxe and siw.

#include <set>

#include "on_fabric.h"
#include "portcap/base/text.h"
#include "portcap/fabric/simulation/fabric_test.h"
#include "portcap/tests/guarantees/testbed.h"

namespace portcap::guarantees {
namespace {

using enum ErrorCode;

class DriverTest : public testing::WithParamInterface<std::string>, public fabric::FabricTest {
 protected:
  explicit DriverTest(std::string peer) : FabricTest(FabricOf(GetParam())), peer(std::move(peer)) {}

  Ends Join(const ConnectionOptions& client = {}, const ConnectionOptions& server = {}) {
    Meeting meeting = Meet(StartConnect(peer + ":7471", client, On("a")), listener, server);
    return {Must(std::move(meeting.client)), Must(std::move(meeting.server))};
  }

  const std::string peer;
  Listener listener = Must(Listener::Open(":7471", On("b")));
};

struct IwarpDriverTest : DriverTest {
  IwarpDriverTest() : DriverTest("203.0.113.2") {}
};

struct MellanoxTest : DriverTest {
  MellanoxTest() : DriverTest("198.51.100.2") {}
};

TEST_P(IwarpDriverTest, ReadDepthsKeepTheirDirections) {
  Ends ends = Join({.read_depths = {8, 2}}, {.read_depths = {2, 8}});
  EXPECT_EQ(ends.client.read_depths(), (ReadDepths{8, 2}));
  EXPECT_EQ(ends.server.read_depths(), (ReadDepths{2, 8}));
  Must(ends.client.Probe(kLongWait));
  Must(ends.server.Probe(kLongWait));
}

TEST_P(IwarpDriverTest, TellsNoListenerFromAReject) {
  EXPECT_THAT(Connect(peer + ":7", {}, On("a")), FailsWith(kNoListener, "port 7"));
  const auto refuse = [](Connection&) -> Result<void> { return SystemError("prepare", ENOMEM); };
  EXPECT_THAT(Meet(StartConnect(peer + ":7471", {}, On("a")), listener, {.prepare = refuse}).client,
              GetParam() == "erdma" ? FailsWith(kNoListener, "or it refused")
                                    : FailsWith(kRejected, "refused"));
}

TEST_P(IwarpDriverTest, PrivateDataArrivesAsItWasSent) {
  const Ends ends = Join({.private_data = ToBytes("may I")}, {.private_data = ToBytes("yes")});
  EXPECT_EQ(ToBytes(ends.server.private_data()), ToBytes("may I"));
  EXPECT_EQ(ToBytes(ends.client.private_data()), ToBytes("yes"));
}

// From now on, the opcode of the first request of each post on that end's device.
const std::vector<ibv_wr_opcode>& RecordPosts(Connection& end) {
  static decltype(ibv_context_ops::post_send) real_post;
  static std::vector<ibv_wr_opcode> posted;
  posted.clear();
  real_post = std::exchange(end.qp()->context->ops.post_send,
                            [](ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
                              posted.push_back(request->opcode);
                              return real_post(qp, request, refused);
                            });
  return posted;
}

constexpr std::chrono::milliseconds kPastFirstRetry(400);

// siw can leave a frame unread that comes before its accept has returned, until another follows.
TEST_P(IwarpDriverTest, AFirstFrameWithNoAnswerIsFollowedByAnother) {
  Ends ends = Join();
  const auto& posted = RecordPosts(ends.client);
  Apply({fabric::Change::Kind::kSilenceHost, "b"});
  EXPECT_THAT(ends.client.Probe(kPastFirstRetry), FailsWith(kTimedOut, "probe"));
  EXPECT_THAT(posted, testing::IsSupersetOf({IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE}));
}

TEST_P(IwarpDriverTest, AFirstSendThatNoReadFollowsIsFollowedByAWrite) {
  const Buffer inbox(8);
  Ends ends = Join({.confirm_each_request = false}, {.prepare = Receiving(inbox)});
  const auto& posted = RecordPosts(ends.client);
  Must(ends.client.PostSend({}));
  Must(ends.client.AwaitCompletion(kLongWait));
  EXPECT_THAT(ends.client.AwaitCompletion(kPastFirstRetry), FailsWith(kTimedOut, "completion"));
  EXPECT_THAT(posted, testing::IsSupersetOf({IBV_WR_SEND, IBV_WR_RDMA_WRITE}));
}

TEST_P(IwarpDriverTest, SiwIsSentNoEmptyRead) {
  static decltype(ibv_context_ops::post_send) real_post;
  static std::set<std::uint32_t> read_lengths;
  const Buffer inbox(8);
  Ends ends = Join({}, {.prepare = Receiving(inbox)});
  read_lengths.clear();
  real_post = std::exchange(ends.client.qp()->context->ops.post_send,
                            [](ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** refused) {
                              for (ibv_send_wr* each = first; each != nullptr; each = each->next) {
                                if (each->opcode == IBV_WR_RDMA_READ)
                                  read_lengths.insert(each->sg_list->length);
                              }
                              return real_post(qp, first, refused);
                            });
  Must(ends.client.PostRead({}, RemoteAddress{}));
  EXPECT_EQ(Must(ends.client.AwaitCompletion(kLongWait)).byte_len, 0);
  Must(ends.client.PostSend({}));
  Must(ends.client.Probe(kLongWait));
  Must(ends.client.Disconnect(kLongWait));
  EXPECT_THAT(read_lengths, testing::ElementsAre(GetParam() == "siw" ? 1 : 0));
}

// From now on, each SEND on that end's device completes with LOC_QP_OP_ERR.
void FailSends(Connection& end) {
  static decltype(ibv_context_ops::poll_cq) real_poll;
  real_poll = std::exchange(end.qp()->context->ops.poll_cq, [](ibv_cq* cq, int room, ibv_wc* into) {
    const int count = real_poll(cq, room, into);
    for (ibv_wc& each : std::span(into, static_cast<std::size_t>(std::max(count, 0)))) {
      if (each.opcode == IBV_WC_SEND) each.status = IBV_WC_LOC_QP_OP_ERR;
    }
    return count;
  });
}

TEST_P(IwarpDriverTest, OnSiwALocalErrorWithSoundKeysIsThePeersClose) {
  const Buffer inbox(8);
  const Buffer message(8);
  Ends ends = Join({}, {.prepare = Receiving(inbox)});
  FailSends(ends.client);
  Must(ends.client.PostSend(message));
  EXPECT_THAT(ends.client.AwaitCompletion(kLongWait),
              GetParam() == "siw" ? FailsWith(kDisconnected, "ended")
                                  : FailsWith(kTransferFailed, "local QP operation error"));
}

TEST_P(IwarpDriverTest, ALocalErrorWithTheProgramsOwnMrIsReportedAsItIs) {
  const Buffer inbox(8);
  Bytes memory(8);
  Ends ends = Join({}, {.prepare = Receiving(inbox)});
  const std::unique_ptr<ibv_mr, int (*)(ibv_mr*)> region(
      ibv_reg_mr(ends.client.qp()->pd, memory.data(), memory.size(), 0), ibv_dereg_mr);
  ASSERT_NE(region, nullptr);
  const Buffer message = Buffer::BorrowRegistered(*region);
  FailSends(ends.client);
  Must(ends.client.PostSend(message));
  EXPECT_THAT(ends.client.AwaitCompletion(kLongWait),
              FailsWith(kTransferFailed, "local QP operation error"));
}

TEST_P(MellanoxTest, AMessageBeyondThePortsLimitIsRefusedAndTheConnectionGoesOn) {
  const Buffer huge((1 << 30) + 1);
  Ends ends = Join();
  EXPECT_THAT(ends.client.PostSend(huge), FailsWith(kInvalidArgument, "too long for the port"));
  EXPECT_EQ(Carry(ends.client, ends.server), "hello");
}

INSTANTIATE_TEST_SUITE_P(, IwarpDriverTest, testing::Values("siw", "erdma", "cxgb4", "irdma"),
                         [](const auto& row) { return row.param; });
INSTANTIATE_TEST_SUITE_P(, MellanoxTest, testing::Values("mlx4", "mlx5"),
                         [](const auto& row) { return row.param; });

}  // namespace
}  // namespace portcap::guarantees
