#include <fmt/core.h>
#include <infiniband/verbs.h>

#include <random>

#include "portcap/base/testing.h"
#include "portcap/base/text.h"
#include "portcap/cma/event_type.h"
#include "portcap/tools/commands/decode/meanings.h"
#include "portcap/tools/commands/decode/rows.h"

namespace portcap::decode {
namespace {

using enum Transport;
using testing::HasSubstr;
using testing::Not;

// "REJECTED 8; completion 8"
std::string Read(std::string_view text) {
  std::vector<std::string> readings;
  for (const LogMatch& match : ReadCode(text)) {
    readings.push_back(
        fmt::format("{}{}", match.subject, match.status ? fmt::format(" {}", *match.status) : ""));
  }
  return Join(readings, "; ");
}

std::string Answer(std::string_view line, std::optional<Transport> transport = std::nullopt) {
  const Meaning meaning = Explain(ReadCode(line).at(0), transport);
  std::string text = meaning.text;
  for (const Cause& cause : meaning.causes) text += "\n" + cause.text;
  return text + "\n" + meaning.next;
}

TEST(DecodeTest, ReadsWhatProgramsPrint) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"cma event RDMA_CM_EVENT_ADDR_ERROR, error -19", "ADDR_ERROR -19"},
      {"cmatose: event: RDMA_CM_EVENT_UNREACHABLE, error: -110", "UNREACHABLE -110"},
      {"Event: RDMA_CM_EVENT_REJECTED; error: 28.", "REJECTED 28"},
      {"Unexpected CM event bl blka 8", "REJECTED"},
      {" Received 10 times ADDR_ERROR - aborting", "ADDR_ERROR"},
      {" Failed status 12: wr_id 0 syndrom 0x81", "completion 12"},
      {"Failed status RNR retry counter exceeded (13) for wr_id 2", "completion 13"},
      {"cq completion failed status 5", "completion 5"},
      {"Failed to modify QP 17 to RTR", "ibv_modify_qp"},
      {"rdma_bind_addr: Address already in use", "rdma_bind_addr -98"},
      {"rdma_resolve_addr: No such device or address", "rdma_resolve_addr -6"},
      {"NET/IB : Got completion from peer 192.0.2.7<4> with error 4, opcode 0, len 0, vendor err "
       "81",
       "completion 4"},
      {"NET/IB: Got completion from peer 192.0.2.7<4> with status=IBV_WC_RETRY_EXC_ERR(12)",
       "completion 12"},
      {"ib_mlx5_log.c:177 Remote OP on mlx5_0:1/IB (synd 0x14 vend 0x89 hw_synd 0/0)",
       "completion 11"},
      {"got error event RDMA_CM_EVENT_ROUTE_ERROR, event status Connection timed out (-110)",
       "ROUTE_ERROR -110"},
      {"[82.7] nvme nvme1: Connect rejected: status 8 (invalid service ID).", "REJECTED 8"},
      {"nvme nvme0: address error (1): status -110 id 00000000a1b2c3d4", "ADDR_ERROR -110"},
      {"nvme nvme0: RECV for CQE 0x00000000a1 failed with status WR flushed (5)", "completion 5"},
      {"portcap: 192.0.2.7:7471 refused the connection (REJECTED, status -104)", "REJECTED -104"},
      {"portcap: 192.0.2.7 answered, but nothing listens (rejected, status 8)", "REJECTED 8"},
      {"\x1b[1;31mRDMA_CM_EVENT_ADDR_ERROR\x1b[0m status 4294967277\r", "ADDR_ERROR -19"},
  };
  for (const auto& [line, reading] : cases) EXPECT_EQ(Read(line), reading) << line;
}

TEST(DecodeTest, ReadsWhatPeopleType) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"rejected 8", "REJECTED 8"},
      {"reject reason 0x1c", "REJECTED 28"},
      {"event 8 status 8", "REJECTED 8"},
      {"event 1 -19", "ADDR_ERROR -19"},
      {"addr_error 19", "ADDR_ERROR -19"},
      {"ADDR_ERROR ENODEV", "ADDR_ERROR -19"},
      {"REJECTED 111", "REJECTED -111"},
      {"RDMA_CM_EVENT_ESTABLISHED", "ESTABLISHED"},
      {"wc 12", "completion 12"},
      {"rnr_retry_exc_err", "completion 13"},
      {"IB_WC_LOC_PROT_ERR", "completion 4"},
      {"invalid service ID", "REJECTED 8"},
      {"12", "completion 12; REJECTED 12"},
      {"status 28", "REJECTED 28"},
      {"-111", "REJECTED -111; rdma_connect -111"},
      {"ibv_reg_mr", "ibv_reg_mr"},
  };
  for (const auto& [text, reading] : cases) EXPECT_EQ(Read(text), reading) << text;
}

TEST(DecodeTest, FindsNothingInOtherLines) {
  for (const std::string_view line :
       {"", "12", "ping: connect: Network is unreachable", "sshd: connection rejected by policy",
        "connect error -1", "cma_event type RDMA_CM_EVENT_ESTABLISHED cma_id 0x55 (parent)",
        "NCCL INFO NET/IB : Using [0]mlx5_0:1/RoCE", "exited with status 12",
        "fatal error: x.h: No such file or directory", "ibv_reg_mr took 12 us",
        "completion status 0"}) {
    EXPECT_EQ(FindLogMatch(line), std::nullopt) << line;
  }
}

TEST(DecodeTest, KnowsEveryEventAndLibibverbsOwnWords) {
  for (const auto& [type, name] : NamesOf(CmEventType{})) {
    EXPECT_EQ(Read(fmt::format("RDMA_CM_EVENT_{}", name)), name);
    EXPECT_NE(Explain({name}).text, "");
  }
  for (int status = 1; status <= IBV_WC_TM_RNDV_INCOMPLETE; ++status) {
    const std::string reading = fmt::format("completion {}", status);
    EXPECT_EQ(Read(NameOfStatus(kCompletion, status)), reading);
    EXPECT_EQ(Read(fmt::format("Failed status {} ({}) for wr_id 1",
                               ibv_wc_status_str(static_cast<ibv_wc_status>(status)), status)),
              reading);
  }
  for (const rows::Row& row : rows::Calls()) {
    EXPECT_THAT(Answer(fmt::format("{} failed, errno 9999", row.subject)), Not(HasSubstr("if ")));
  }
}

TEST(DecodeTest, GivesOnlyTheCausesOfTheTransport) {
  EXPECT_THAT(Answer("wc 12", kRoce), AllOf(HasSubstr("PFC"), Not(HasSubstr("limited member"))));
  EXPECT_THAT(Answer("Transport retry count exceeded on mlx5_0:1/IB"),
              AllOf(HasSubstr("limited member"), Not(HasSubstr("PFC"))));
  EXPECT_THAT(Answer("REJECTED 8", kIwarp), HasSubstr("iwarp does not give this status"));
}

TEST(DecodeTest, TellsNoListenerFromARejectOnEachIwarpDriver) {
  struct Case {
    std::string driver;
    std::string_view no_listener;
    std::string_view rejected;
  };
  const Case cases[] = {{"siw", "rdma_connect: Connection refused", "REJECTED, status -104"},
                        {"erdma", "REJECTED, status -104", "REJECTED, status -104"},
                        {"cxgb4", "REJECTED, status -104", "REJECTED, status -111"},
                        {"irdma", "REJECTED, status -104", "REJECTED, status -111"}};
  for (const auto& [driver, no_listener, rejected] : cases) {
    // Without the causes that name only other drivers.
    const auto answer = [&, &driver = driver](std::string_view line) {
      const std::string all = Answer(line, kIwarp);
      std::string kept;
      for (const std::string_view part : Split(all, '\n')) {
        if (!part.starts_with("if this side") || part.find(driver) != part.npos) kept += part;
      }
      return kept;
    };
    SCOPED_TRACE(driver);
    EXPECT_THAT(answer(no_listener), HasSubstr("nothing listens"));
    EXPECT_THAT(answer(rejected), HasSubstr("the peer rejected"));
    if (no_listener == rejected) continue;
    EXPECT_THAT(answer(no_listener), Not(HasSubstr("the peer rejected")));
    EXPECT_THAT(answer(rejected), Not(HasSubstr("nothing listens")));
  }
  EXPECT_EQ(Explain({"REJECTED", -ECONNREFUSED}).code, ErrorCode::kRejected);
}

TEST(DecodeTest, AnyJumbleOfItsWordsHasAnAnswerOrNone) {
  constexpr std::string_view kWords[] = {
      "event",  "status", "error",       "rejected",   "wc",           "reg_mr",
      "failed", "-",      "-2147483648", "2147483648", "99999999999",  "0x",
      "8",      "\x1b[",  "synd",        "sts",        "but received", "\xff"};
  std::mt19937 random(1);
  int answered = 0;
  for (int i = 0; i < 3000; ++i) {
    std::string line;
    for (auto n = random() % 5; n > 0; --n)
      line += fmt::format(" {}", kWords[random() % std::size(kWords)]);
    for (const LogMatch& match : ReadCode(line)) answered += Explain(match).text.empty() ? 0 : 1;
  }
  EXPECT_GT(answered, 100);
}

struct FieldCase {
  const char* fault;
  const char* line;
  std::vector<std::string> answer;
};

class FieldCaseTest : public testing::TestWithParam<FieldCase> {};

TEST_P(FieldCaseTest, IsExplained) {
  for (const std::string& words : GetParam().answer)
    EXPECT_THAT(Answer(GetParam().line), HasSubstr(words));
}

const FieldCase kFieldCases[] = {
    {"RoceV2ButLinkLocal",
     "NCCL WARN Call to ibv_modify_qp failed with error Connection timed out errno 110",
     {"link-local", "portcap env nccl --to"}},
    {"DefaultIndexZeroGivesStatus12",
     "NET/IB : Got completion with error 12, opcode 0, len 0, vendor err 129",
     {"the peer never answered", "at the first transfer", "Set-up over TCP hides"}},
    {"Ipv6OnlyFabricFellBackToLinkLocal",
     "Got completion from peer 192.0.2.7<4> with status=12 opcode=0 len=0 vendor err 10 (Send) "
     "localGid fe80::5",
     {"the line shows a link-local GID"}},
    {"IndexDiffersInEachPod",
     "Call to ibv_modify_qp failed with error No such device",
     {"not this network namespace's", "inside each pod"}},
    {"SparseTableHasUnreadableAttributes",
     "NET/IB: read failed on /sys/class/infiniband/mlx5_0/ports/1/gid_attrs/types/1: Invalid "
     "argument",
     {"empty GID slot"}},
    {"IndexMovedAfterALinkFlap",
     "Call to ibv_modify_qp failed with 61 No data available, on dev mlx5_0:1, local GID index 3",
     {"moved to another slot"}},
    {"RocePortWithLid1",
     "Call to ibv_modify_qp failed with error Invalid argument",
     {"global route header", "LID"}},
    {"IwarpWiredByHand", "Failed to modify QP to RTS", {"only through rdma_cm"}},
    {"BondOverTwoDevicesWithAForeignPd",
     "Fail to rdma_create_qp: Invalid argument",
     {"another device than the PD's", "bond"}},
    {"NoRouteBetweenRails",
     "Call to ibv_modify_qp failed with 101 Network is unreachable",
     {"rails with no route"}},
    {"AddressIsNotOnAnRdmaInterface",
     "fi_getinfo(): common/shared.c:540, ret=-61 (No data available)",
     {"IPoIB interface has no address", "netdev without RDMA"}},
    {"AddrError19InAContainerThoughPingWorks",
     "cma event RDMA_CM_EVENT_ADDR_ERROR, error -19",
     {"a local failure", "network namespace", "kernel is too old"}},
    {"VfWithAZeroNodeGuid", "rdma_resolve_addr: No such device", {"node GUID is zero"}},
    {"RejectedStatus8IsNoListener",
     "Expected RDMA_CM_EVENT_ESTABLISHED but received RDMA_CM_EVENT_REJECTED (8) from CM event "
     "channel (status = 8)",
     {"the peer answered, but nothing listens"}},
    {"RejectedMinus111OnIwarpIsARefusal",
     "cma event RDMA_CM_EVENT_REJECTED, error -111",
     {"something listens", "CRC"}},
    {"RouteError110OnlyAtScale",
     "event RDMA_CM_EVENT_ROUTE_ERROR status -110",
     {"subnet manager did not answer", "jitter", "ibacm"}},
    {"PrivateDataTooLong", "rdma_connect failed, errno 22", {"56 bytes"}},
    {"RefusedOverReadDepthWithNvmesOwn8",
     "nvmerdma:2811 [ctlr 272, queue 0] Reject data: recfmt 0, sts 0x8",
     {"NVMe's own code", "initiator_depth", "responder_resources"}},
    {"RefusedOverReadDepthAsLinuxLogsIt",
     "nvme nvme0: Connect rejected: status 28 (consumer defined) nvme status 8 (invalid ORD size).",
     {"invalid ORD"}},
    {"DeviceWideReadBudgetUsedUp",
     "Failed to modify QP to RTR: Invalid argument [22]",
     {"used up the device's"}},
    {"Mtu4096Against1024",
     "work completion: remote invalid request error",
     {"different MTUs", "portcap compare"}},
    {"LockedMemoryLimit",
     "Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory",
     {"locked-memory limit", "job's launcher"}},
    {"InSysfsButNotInDev",
     "failed to create RDMA CM event channel: No such device",
     {"uverbs node is missing"}},
};

INSTANTIATE_TEST_SUITE_P(Decode, FieldCaseTest, testing::ValuesIn(kFieldCases),
                         [](const auto& row) { return row.param.fault; });

}  // namespace
}  // namespace portcap::decode
