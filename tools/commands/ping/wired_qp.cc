#include "portcap/tools/commands/ping/wired_qp.h"

#include <fmt/core.h>

#include <bit>
#include <cerrno>
#include <random>

#include "portcap/base/blocking_io.h"
#include "portcap/base/text.h"

namespace portcap::ping {
namespace {

// Eight tries of 67 ms each, so a dead path shows in about half a second.
constexpr std::uint8_t kAckTimeout = 14;
constexpr std::uint8_t kRetries = 7;
constexpr std::uint8_t kRnrRetries = 6;  // Seven would mean without end.
constexpr std::uint8_t kRnrTimer = 12;
constexpr std::uint8_t kHopLimit = 255;

ibv_mtu MtuCode(int bytes) {
  return static_cast<ibv_mtu>(IBV_MTU_256 + std::countr_zero(static_cast<unsigned>(bytes) / 256));
}

std::uint64_t AddressOf(ByteView memory) { return reinterpret_cast<std::uintptr_t>(memory.data()); }

Failure OfCompletion(Step step, const ibv_wc& completion) {
  const bool silence = completion.status == IBV_WC_RETRY_EXC_ERR;
  const int status = completion.status;
  std::string cause = fmt::format(
      "{} (status {}", silence ? "retry exceeded" : ibv_wc_status_str(completion.status), status);
  if (completion.vendor_err != 0) cause += fmt::format(", vendor error {}", completion.vendor_err);
  return {{silence ? ErrorCode::kUnreachable : ErrorCode::kTransferFailed, cause + ")",
           "look in the kernel log (dmesg) of both hosts, and run: portcap doctor"},
          step,
          Role::kClient,
          status};
}

}  // namespace

Result<std::unique_ptr<WiredQp>, Failure> WiredQp::Create(const Provider& provider,
                                                          const Port& port, const End& own,
                                                          std::uint32_t incoming) {
  std::unique_ptr<WiredQp> qp(new WiredQp(port.number, own));
  PORTCAP_TRY(During(Step::kCreate, qp->Allocate(provider, port, incoming)));
  PORTCAP_TRY(qp->Move(Step::kInit, "INIT",
                       {.qp_state = IBV_QPS_INIT,
                        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
                        .pkey_index = static_cast<std::uint16_t>(own.pkey.index),
                        .port_num = qp->port_},
                       IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT));
  return qp;
}

Result<void> WiredQp::Allocate(const Provider& provider, const Port& port, std::uint32_t incoming) {
  // Two fabrics may use the same LID, so a packet can stray to another pair's queue pair.
  psn_ = std::random_device()() & kMax24Bit;
  inbox_.resize(2 * std::size_t{incoming});
  outbox_.resize(own_.size);
  domain_ = queue_pair_
                .emplace(PORTCAP_TRY(QueuePair::Create({.provider = provider}, port, {.depth = 2})))
                .domain();
  inbox_region_ =
      PORTCAP_TRY(domain_->Register(inbox_, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
  outbox_region_ = PORTCAP_TRY(domain_->Register(outbox_, IBV_ACCESS_REMOTE_READ));
  return {};
}

QpDetails WiredQp::details() const {
  return {.number = queue_pair_->qp()->qp_num,
          .psn = psn_,
          .inbox = AddressOf(inbox_),
          .inbox_key = inbox_region_->rkey,
          .outbox = AddressOf(outbox_),
          .outbox_key = outbox_region_->rkey};
}

Result<void, Failure> WiredQp::Connect(Addressing addressing, const End& peer,
                                       const QpDetails& details) {
  peer_ = details;
  ibv_ah_attr address{.dlid = peer.lid, .sl = own_.service_level, .port_num = port_};
  if (addressing == Addressing::kGid) {
    address.is_global = 1;
    address.grh = {.dgid = Load<ibv_gid>(BytesOf(peer.gid.gid)),
                   .sgid_index = static_cast<std::uint8_t>(own_.gid.index),
                   .hop_limit = kHopLimit,
                   .traffic_class = own_.tos};
  }
  PORTCAP_TRY(Move(Step::kRtr, "RTR",
                   {.qp_state = IBV_QPS_RTR,
                    .path_mtu = MtuCode(own_.mtu),
                    .rq_psn = details.psn,
                    .dest_qp_num = details.number,
                    .ah_attr = address,
                    .max_dest_rd_atomic = 1,
                    .min_rnr_timer = kRnrTimer},
                   IBV_QP_PATH_MTU | IBV_QP_RQ_PSN | IBV_QP_DEST_QPN | IBV_QP_AV |
                       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
  return Move(Step::kRts, "RTS",
              {.qp_state = IBV_QPS_RTS,
               .sq_psn = psn_,
               .max_rd_atomic = 1,
               .timeout = kAckTimeout,
               .retry_cnt = kRetries,
               .rnr_retry = kRnrRetries},
              IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                  IBV_QP_RNR_RETRY);
}

Result<void, Failure> WiredQp::Move(Step step, std::string_view state, ibv_qp_attr attributes,
                                    int mask) {
  const int os_error =
      domain_->verbs().modify_qp(queue_pair_->qp(), &attributes, mask | IBV_QP_STATE);
  if (os_error == 0) return {};
  return Failure{SystemError(fmt::format("move the queue pair to {}", state), os_error), step};
}

Result<Duration, Failure> WiredQp::Transfer(Step step, std::uint32_t size, Duration timeout) {
  ibv_sge local{AddressOf(outbox_), size, outbox_region_->lkey};
  ibv_send_wr request{.sg_list = &local,
                      .num_sge = 1,
                      .opcode = step == Step::kSend ? IBV_WR_SEND : IBV_WR_RDMA_WRITE,
                      .send_flags = IBV_SEND_SIGNALED,
                      .wr = {.rdma = {peer_.inbox, peer_.inbox_key}}};
  if (step == Step::kRead) {
    local = {AddressOf(written()), size, inbox_region_->lkey};
    request.opcode = IBV_WR_RDMA_READ;
    request.wr.rdma = {peer_.outbox, peer_.outbox_key};
  }
  const Deadline stopwatch(kForever);
  ibv_send_wr* refused = nullptr;
  if (const int os_error = ibv_post_send(queue_pair_->qp(), &request, &refused)) {
    return Failure{SystemError("post it", std::abs(os_error)), step};
  }
  const ibv_wc completion = PORTCAP_TRY(During(step, AwaitCompletion(timeout)));
  if (completion.status != IBV_WC_SUCCESS) return OfCompletion(step, completion);
  return stopwatch.Elapsed();
}

Result<void, Failure> WiredQp::PostReceive() {
  ibv_sge into{AddressOf(received()), static_cast<std::uint32_t>(received().size()),
               inbox_region_->lkey};
  ibv_recv_wr request{.sg_list = &into, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  const int os_error = ibv_post_recv(queue_pair_->qp(), &request, &refused);
  if (os_error == 0) return {};
  return Failure{SystemError("post a receive", std::abs(os_error)), Step::kSend};
}

Result<std::uint32_t, Failure> WiredQp::AwaitReceive(Duration timeout) {
  const ibv_wc completion = PORTCAP_TRY(During(Step::kSend, AwaitCompletion(timeout)));
  if (completion.status != IBV_WC_SUCCESS) return OfCompletion(Step::kSend, completion);
  return completion.byte_len;
}

Result<ibv_wc> WiredQp::AwaitCompletion(Duration timeout) {
  const Deadline deadline(timeout);
  do {
    if (const std::optional<ibv_wc> completion = PORTCAP_TRY(queue_pair_->Poll()))
      return *completion;
    PORTCAP_TRY(queue_pair_->Arm());
    // One that came just before raises no event.
    if (const std::optional<ibv_wc> completion = PORTCAP_TRY(queue_pair_->Poll()))
      return *completion;
  } while (PORTCAP_TRY(WaitReadable({queue_pair_->event_fd()}, deadline)));
  return Error{ErrorCode::kTimedOut, "no completion within " + FormatDuration(timeout),
               "raise --timeout"};
}

}  // namespace portcap::ping
