// Lines in the forms that libraries and drivers print, with made-up names and numbers.

#include <fmt/core.h>
#include <infiniband/verbs.h>

#include "portcap/base/testing.h"
#include "portcap/tools/commands/decode/reports.h"
#include "portcap/tools/commands/decode/rows.h"

namespace portcap::decode {
namespace {

// As a line among others, where a bare code does not count.
std::vector<Report> InLog(std::string_view line) {
  return Decode(fmt::format("starting\n{}\n", line)).reports;
}

std::string GistInLog(std::string_view line) {
  const std::vector<Report> reports = InLog(line);
  if (reports.empty()) return "";
  const LogMatch& match = reports.front().match;
  return fmt::format("{}{}", match.subject, match.status ? fmt::format(" {}", *match.status) : "");
}

TEST(LinesTest, NamesTheCallThatFailed) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"UCX ERROR ibv_create_ah(dlid=49152 sl=0 sgid_index=3) for UD connect on mlx5_2 failed: "
       "Connection timed out",
       "ibv_create_ah -110"},
      {"Call to ibv_reg_dmabuf_mr failed with error Operation not supported",
       "ibv_reg_dmabuf_mr -95"},
      {"Call to ibv_dereg_mr failed with error Device or resource busy errno 16",
       "ibv_dereg_mr -16"},
      {"ibv_open_device(mlx5_3) failed: Operation not permitted", "ibv_open_device -1"},
      {"rdma_connect: ibv_modify_qp failed, errno 22", "ibv_modify_qp -22"},
      {"ibv_create_qp succeeded, but ibv_reg_mr failed: Cannot allocate memory", "ibv_reg_mr -12"},
      {"nvme_rdma.c: 90:nvme_rdma_resolve_addr: *ERROR*: rdma_resolve_route", "rdma_resolve_route"},
      {"nvme_rdma.c: 70:nvme_rdma_connect_established: *ERROR*: RDMA connect error -99",
       "failed connection"},
      {"rdma_resolve_addr: Network is unreachable (status 101)", "rdma_resolve_addr -101"},
      {"EFA internal error: (4112) Failure to post internal receive buffers",
       "EFA receive buffers"},
      {"cannot start: incorrect RDMA subsystem network namespace", "namespace mode"},
      {"ibv_alloc_pd failed, errno 0", "ibv_alloc_pd"},
      {"nvmet_rdma: binding CM ID to 192.0.2.4:4420 failed (-19)", "rdma_bind_addr -19"},
      {"ibrc.cpp:9: non-zero status: 110 ibv_modify_qp failed", "ibv_modify_qp -110"},
      {"Couldn't allocate MR with error=93", "ibv_reg_dmabuf_mr -93"},
      {"infiniband efa_0: Failed to allocate pd[-12]", "ibv_alloc_pd"},
      {"ibv_create_qp on mlx5_0 failed", "ibv_create_qp"},
      {"NCCL WARN NET/OFI Couldn't open AV. RC: -22, ERROR: Invalid argument", "fi_av_open -22"},
      {"Couldn't post send: qp 3 scnt=128", "ibv_post_send"},
      {"NCCL WARN NET/IB : Unable to open device mlx5_4", "ibv_open_device"},
  };
  for (const auto& [line, gist] : cases) EXPECT_EQ(GistInLog(line), gist) << line;
}

TEST(LinesTest, KnowsTheMessagesOfDriversAndLibraries) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"rpcrdma: Unknown symbol rdma_connect (err -22)", "module mismatch"},
      {"modprobe: ERROR: could not insert 'nvidia_peermem': Invalid argument", "module mismatch"},
      {"modprobe: FATAL: Module ib_umad not found in directory /lib/modules/6.8.0",
       "module not loaded"},
      {"mlx5_core 0000:21:00.0: print_health_info:431:(pid 0): synd 0x1: firmware internal error",
       "card failure"},
      {"mlx5_core 0000:21:00.0: CREATE_MKEY(0x200) op_mod(0x0) failed, status limits "
       "exceeded(0x8), syndrome (0x1234)",
       "firmware command"},
      {"mlx4_core 0000:21:00.0: command 0x4 timed out (go bit not cleared)", "firmware time-out"},
      {"bnxt_en 0000:21:00.0: QPLIB: FW STALL Detected. cmdq[0x1]=0x3 waited", "firmware time-out"},
      {"efa 0000:21:00.0 rdmap33s0: Admin queue is closed", "firmware time-out"},
      {"mlx5_core: probe of 0000:21:00.0 failed with error -110", "card not started"},
      {"ice 0000:21:00.1 rocep33s0f1: abnormal ae_id = 0x50a bool qp=1 qp_id = 9", "QP error"},
      {"mlx5_core 0000:21:00.0: Port module event[error]: module 0, Cable error, Bad cable",
       "cable"},
      {"ib1: multicast join failed for ff12:401b:8002::ffff:ffff, status -22", "IPoIB join"},
      {"libibverbs: Warning: couldn't load driver 'libefa-rdmav34.so': libefa-rdmav34.so: cannot "
       "open shared object file",
       "library mismatch"},
      {"NCCL INFO NET/IB : GPU Direct RDMA Disabled for HCA 2 'mlx5_2'", "no GPUDirect"},
      {"UCX WARN network device 'mlx5_9:1' is not available, please use one or more of: "
       "'eth0'(tcp)",
       "no such device or transport"},
      {"select.c:630 UCX ERROR no active messages transport to <no debug data>: self/memory",
       "no UCX transport"},
      {"NCCL WARN NET/IB : mlx5_1:1 async fatal event on QP (0x55): local access violation work "
       "queue error",
       "asynchronous event 3"},
      {"NCCL WARN socketStartConnect: Connect to 192.0.2.4<4000> failed : No route to host",
       "NCCL socket"},
      {"cxgb4 0000:21:00.4: could not connect to FW, error -6", "driver error"},
      {"NCCL WARN NET/IB : collective mismatch error, local size 8 remote size 4",
       "NCCL size mismatch"},
      {"nvme nvme2: QP event QP fatal error (1)", "asynchronous event 1"},
      {"NET/OFI Request 0x55 completed with error. RC: 113. Error: 15 (Unreachable remote - never "
       "received a response)",
       "EFA completion 15"},
      {"nvme nvme2: rdma connection establishment failed (-104)", "failed connection"},
  };
  for (const auto& [line, gist] : cases) EXPECT_EQ(GistInLog(line), gist) << line;
}

TEST(LinesTest, ExplainsWhatBreaksGpuClusters) {
  struct Case {
    std::string_view line;
    std::string_view answer;  // In the meaning or the first cause.
    std::string_view next;
  };
  const Case cases[] = {
      {"NET/IB : Got completion from peer 192.0.2.9<5> with status=4 opcode=0 len=8 vendor err 81",
       "ACS", "check ACS"},
      {"mlx4_en 0000:42:00.0: LSO not supported, please upgrade to later FW version",
       "firmware is older", "no RDMA device"},
      {"NET/OFI Request 0x55 completed with error. RC: 103. Error: 13 (Unresponsive receiver).",
       "security group", "outbound"},
      {"UCX WARN IB Async event on mlx5_6: port error on port 1", "link went down", "link_downed"},
      {"ko2iblnd: disagrees about version of symbol rdma_bind_addr", "another RDMA stack",
       "rebuild"},
      {"nv_peer_mem: Unknown symbol ib_unregister_peer_memory_client (err -22)",
       "another RDMA stack", "rebuild"},
      {"gpu7:9:9 [3] NCCL INFO Failed to open libibverbs.so[.1]", "over TCP", "rdma-core"},
      {"gpu7:9:9 [3] NCCL INFO Using network Socket", "TCP sockets", "portcap doctor"},
      {"mlx5_core 0000:17:00.1: 31.504 Gb/s available PCIe bandwidth, limited by 8.0 GT/s PCIe x4 "
       "link at 0000:16:02.0",
       "fewer lanes", "slot"},
      {"error: couldn't register GPU MR of 4096 bytes", "peer-memory module", "nvidia_peermem"},
      {"Failed to modify QP 77 to RTS", "read depth", "use the lower"},
  };
  for (const auto& [line, answer, next] : cases) {
    const std::vector<Report> reports = InLog(line);
    ASSERT_EQ(reports.size(), 1U) << line;
    const Meaning& meaning = reports.front().meaning;
    EXPECT_THAT(meaning.text + meaning.causes.at(0).text, testing::HasSubstr(std::string(answer)));
    EXPECT_THAT(meaning.next, testing::HasSubstr(std::string(next)));
  }
}

TEST(LinesTest, IsSilentOnHealthyLinesAloneAndInALog) {
  for (const std::string_view line :
       {"chat completion 12 tokens",
        "chat completion failed with status 5",
        "completion: 10%",
        "HTTP status 12",
        "event 8 status 8 done",
        "request rejected 28",
        "upload rejected, status 403",
        "wc 12 notes.txt",
        "rejected 3 of 90 samples",
        "user event: disconnected",
        "ibv_reg_mr: 4096 calls, 0 failed",
        "ibv_create_qp ret 0",
        "#4 0x7f10 in ibv_modify_qp () from libibverbs.so.1",
        "cma_event type RDMA_CM_EVENT_DISCONNECTED cma_id 0x55 (parent)",
        "NCCL INFO dlvsym failed on mlx5dv_reg_dmabuf_mr - undefined symbol: mlx5dv_reg_dmabuf_mr",
        "NCCL INFO Call to ibv_set_ece not supported",
        "NCCL INFO Using network IB",
        "fi_getinfo: provider usnic returned -61 (No data available)",
        "NCCL INFO NET/IB : GPU Direct RDMA Enabled for HCA 0 'mlx5_0'",
        "mlx5_core 0000:17:00.0: 252.048 Gb/s available PCIe bandwidth (16.0 GT/s PCIe x16 link)",
        "pci 0000:02:00.0: 2.000 Gb/s available PCIe bandwidth, limited by 2.5 GT/s PCIe x1 link",
        "mlx5_core 0000:17:00.0: firmware version: 28.39.1002",
        "mlx5_core 0000:17:00.0: Port module event: module 0, Cable plugged",
        "mlx_compat: module verification failed: signature missing - tainting kernel",
        "bnxt_en 0000:17:00.0: Device requests max timeout of 100 seconds",
        "snd_hda: Unknown symbol snd_card_new (err -2)"}) {
    EXPECT_EQ(GistInLog(line), "") << line;
    EXPECT_EQ(ReadCode(line).size(), 0U) << line;
  }
}

TEST(LinesTest, KnowsEveryAsynchronousEventAndReportsOnlyTheBadOnes) {
  for (int event = 0; event <= IBV_EVENT_WQ_FATAL; ++event) {
    const std::string line = fmt::format("NET/IB : Got async event : {}",
                                         ibv_event_type_str(static_cast<ibv_event_type>(event)));
    const LogMatch match{kAsyncEvent, event};
    EXPECT_EQ(ReadCode(line), std::vector{match}) << line;
    EXPECT_EQ(ReadCode(NameOfStatus(kAsyncEvent, event)), std::vector{match}) << line;
    EXPECT_EQ(InLog(line).size(), Explain(match).code ? 1U : 0U) << line;
  }
  EXPECT_EQ(GistInLog("NET/IB : Got async event : last WQE reached"), "");
}

// A phrase with a capital or a stray mark would never match.
TEST(LinesTest, EveryPhraseOfAMessageIsInTheFormOfTokens) {
  for (const auto table :
       {rows::KernelMessages(), rows::LibraryMessages(), rows::VagueMessages()}) {
    for (const rows::Message& message : table) {
      EXPECT_EQ(Explain({message.row.subject}).text, message.row.text) << "a title is used twice";
      for (const char* pattern : message.patterns) {
        if (pattern == nullptr) continue;
        EXPECT_THAT(pattern, testing::MatchesRegex("[a-z0-9@]+(( |\\|| & | & !)[a-z0-9@]+)*"));
      }
    }
  }
}

}  // namespace
}  // namespace portcap::decode
