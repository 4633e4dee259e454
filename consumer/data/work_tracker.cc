#include "portcap/consumer/data/work_tracker.h"

#include <fmt/core.h>

#include <array>
#include <cerrno>

#include "portcap/capabilities/drivers.h"

namespace portcap {
namespace {

using Role = Work::Role;

constexpr std::uint32_t kMaxMessage = 1U << 31;  // InfiniBand's limit.
constexpr std::uint32_t kAnyPortCarries = 1U << 20;

// How many probes may be in flight for one to be added. A stream of requests is not slowed by more
// than two. The third covers the end of a burst, and the last is for a call that waits.
constexpr int kProbesAtPost = 2;
constexpr int kProbesAtPoll = 3;
static_assert(kProbesAtPoll < QueuePair::kSpare);

ibv_wc_opcode CompletionOf(ibv_wr_opcode opcode) {
  if (opcode == IBV_WR_SEND) return IBV_WC_SEND;
  return opcode == IBV_WR_RDMA_READ ? IBV_WC_RDMA_READ : IBV_WC_RDMA_WRITE;
}

}  // namespace

WorkTracker::WorkTracker(QueuePair queue_pair, const Port& port, const ConnectionOptions& options)
    : depth_(options.queue_depth),
      port_number_(static_cast<std::uint8_t>(port.number)),
      iwarp_(port.Has(Cap::kIwCm)),
      sinks_need_remote_write_(port.Has(Cap::kReadInv) && !TraitsOf(port.device).lax_read_sink),
      needs_probe_byte_(iwarp_ && TraitsOf(port.device).mishandles_empty_read),
      wants_each_confirmed_(iwarp_ && options.confirm_each_request),
      registrations_(queue_pair.domain(), {.trusts_peer = options.share_protection_domain,
                                           .sees_completions = queue_pair.cq_is_ours()}),
      delivery_(iwarp_),
      hold_(std::make_shared<SendHold>(queue_pair.qp())),
      queue_pair_(std::move(queue_pair)) {
  if (TraitsOf(port.device).understates_max_message) max_message_ = kMaxMessage;
}

WorkTracker::~WorkTracker() {
  if (hold_) hold_->Abandon();
}

void WorkTracker::OfferProbeByte(Bytes& private_data) {
  if (needs_probe_byte_)
    probe_byte_ = ProbeByte::Register(queue_pair_.domain(), sinks_need_remote_write_);
  if (probe_byte_) probe_byte_->AppendOffer(private_data);
}

void WorkTracker::Start(int read_depth, std::optional<RemoteAddress> peer_probe_byte) {
  read_depth_ = read_depth;
  if (peer_probe_byte && can_probe() && !probe_byte_) {
    probe_byte_ = ProbeByte::Register(queue_pair_.domain(), sinks_need_remote_write_);
  }
  if (probe_byte_) peer_probe_byte_ = peer_probe_byte;
  confirms_each_ = wants_each_confirmed_ && can_probe() && !probe_is_risky();
  if (confirms_each_) Confirm(delivery_.last_outbound());
}

Result<void> WorkTracker::CheckLength(std::size_t length) {
  if (length <= kAnyPortCarries) return {};
  if (!max_message_) {
    ibv_port_attr port{};
    const BaseVerbs& verbs = queue_pair_.domain()->verbs();
    const bool known = verbs.query_port(queue_pair_.qp()->context, port_number_, &port) == 0;
    max_message_ =
        known && port.max_msg_sz > 0 ? std::min(port.max_msg_sz, kMaxMessage) : kMaxMessage;
  }
  if (length <= *max_message_) return {};
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = fmt::format("a request of {} bytes is too long for the port", length),
               .remedy = fmt::format("split it into parts of at most {}", *max_message_)};
}

Result<void> WorkTracker::Receive(Slice into, std::uint64_t tag) {
  if (queue_pair_.qp()->srq != nullptr) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "this connection receives through an SRQ",
                 .remedy = "post to that, with ibv_post_srq_recv"};
  }
  if (receives_owed_ == depth_) return Posted(ENOMEM);
  // Room beyond the port's longest message does no harm.
  if (into.size() > kMaxMessage) PORTCAP_TRY(CheckLength(into.size()));
  auto [entry, registration] = PORTCAP_TRY(registrations_.Sink(into));

  const bool tracked = queue_pair_.cq_is_ours();
  Work work{.tag = tag, .sequence = receives_posted_ + 1, .registration = std::move(registration)};
  const std::uint64_t id = tracked ? in_flight_.Add(work) : tag;
  ibv_recv_wr request{
      .wr_id = id, .sg_list = &entry, .num_sge = entry.length > 0 || iwarp_ ? 1 : 0};
  ibv_recv_wr* refused = nullptr;
  if (const int os_error = ibv_post_recv(queue_pair_.qp(), &request, &refused)) {
    if (tracked) in_flight_.Remove(id);
    return Posted(os_error);
  }
  ++receives_posted_;
  if (!tracked) return {};
  ++receives_owed_;
  largest_request_ = std::max(largest_request_, entry.length);
  return {};
}

Result<void> WorkTracker::Post(ibv_wr_opcode opcode, Slice local, RemoteAddress remote,
                               std::uint64_t tag) {
  if (sends_owed_ == depth_) return Posted(ENOMEM);
  PORTCAP_TRY(CheckLength(local.size()));
  const bool reads = opcode == IBV_WR_RDMA_READ;
  auto [entry, registration] =
      PORTCAP_TRY(!reads                     ? registrations_.Source(local)
                  : sinks_need_remote_write_ ? registrations_.RemotelyWritableSink(local)
                                             : registrations_.Sink(local));
  largest_request_ = std::max(largest_request_, entry.length);
  const SendRequest probe = EmptyRequest(IBV_WR_RDMA_READ);
  std::array requests{SendRequest(opcode, entry, entry.length > 0, remote), probe};
  if (reads && iwarp_ && entry.length == 0) requests.front() = probe;
  std::array works{
      Work{.tag = tag, .length = entry.length, .registration = std::move(registration)},
      Work{.role = Role::kOwn}};

  // The peer may close as soon as it has this request, so its probe must not be far behind.
  const bool confirms = confirms_each_ && !reads;
  const std::size_t count =
      confirms && own_in_flight_ < std::min(kProbesAtPost, read_depth_) ? 2 : 1;
  const PostOutcome outcome =
      Submit(std::span(works).first(count), std::span(requests).first(count));
  if (outcome.posted == 0) return Posted(outcome.os_error);
  if (confirms) delivery_.Want(delivery_.last_outbound());
  return {};
}

// It fills in each work's opcode and sequence number, and each request's id.
PostOutcome WorkTracker::Submit(std::span<Work> works, std::span<SendRequest> requests) {
  const bool tracked = queue_pair_.cq_is_ours();
  for (std::size_t i = 0; i < works.size(); ++i) {
    Work& work = works[i];
    work.opcode = CompletionOf(requests[i].work.opcode);
    work.sequence = delivery_.next_sequence() + i;
    requests[i].work.wr_id = tracked ? in_flight_.Add(work) : work.tag;
  }
  const PostOutcome outcome = hold_ && hold_->Add(requests) ? PostOutcome{requests.size()}
                                                            : PostChain(queue_pair_.qp(), requests);
  if (!tracked) {
    has_untracked_outbound_ = has_untracked_outbound_ || works.front().is_outbound();
    return outcome;
  }
  for (const SendRequest& refused : requests.subspan(outcome.posted)) {
    in_flight_.Remove(refused.work.wr_id);
  }
  for (const Work& work : works.first(outcome.posted)) {
    delivery_.OnPosted(work);
    ++sends_in_flight_;
    ++(work.role == Role::kOwn ? own_in_flight_ : sends_owed_);
  }
  return outcome;
}

// To the program and its peer it is empty, even where it reads a probe byte.
SendRequest WorkTracker::EmptyRequest(ibv_wr_opcode opcode) const {
  const bool reads = opcode == IBV_WR_RDMA_READ;
  if (reads && peer_probe_byte_) return {opcode, probe_byte_->sink(), true, *peer_probe_byte_};
  return {opcode, {.lkey = kUnusedKey}, reads, {.key = kUnusedKey}};
}

Result<void> WorkTracker::SubmitEmpty(ibv_wr_opcode opcode, Role role, std::uint64_t tag) {
  Work work{.tag = tag, .role = role};
  SendRequest request = EmptyRequest(opcode);
  return Posted(Submit({&work, 1}, {&request, 1}).os_error);
}

Result<std::uint64_t> WorkTracker::PostVisibleProbe(std::uint64_t tag) {
  if (sends_owed_ == depth_) return Posted(ENOMEM).error();
  const std::uint64_t sequence = delivery_.next_sequence();
  PORTCAP_TRY(SubmitEmpty(probe_opcode(), Role::kVisibleProbe, tag));
  return sequence;
}

void WorkTracker::Confirm(std::uint64_t sequence) {
  delivery_.Want(sequence);
  PostProbeIfNeeded(QueuePair::kSpare);
}

void WorkTracker::PostProbeIfNeeded(int max_in_flight) {
  if (delivery_.needs_probe() && can_probe()) PostOwn(probe_opcode(), max_in_flight);
}

void WorkTracker::PostEmptyWrite() { PostOwn(IBV_WR_RDMA_WRITE, QueuePair::kSpare); }

void WorkTracker::PostOwn(ibv_wr_opcode opcode, int max_in_flight) {
  if (failure_ || stopped_ || own_in_flight_ >= max_in_flight) return;
  const Result<void> posted = SubmitEmpty(opcode, Role::kOwn, 0);
  if (!posted) Fail({.of_probe = true, .os_error = posted.error().os_error});
}

bool WorkTracker::Poll() {
  if (delivery_.needs_probe()) PostProbeIfNeeded(std::min(kProbesAtPoll, read_depth_ + 1));
  ibv_wc completion;
  const int count = queue_pair_.Poll(completion);
  if (count < 0) Fail({.os_error = EIO});
  if (count <= 0) return false;
  if (!WorkTable::IsOurs(completion.wr_id)) {
    OnForeign(completion);
  } else if (const std::optional<Work> work = in_flight_.Remove(completion.wr_id)) {
    Retire(*work, completion);
  }
  return true;
}

void WorkTracker::Retire(const Work& work, ibv_wc completion) {
  completion.wr_id = work.tag;
  if (!work.is_receive()) --sends_in_flight_;
  if (work.opcode == IBV_WC_RDMA_READ) completion.byte_len = work.length;
  if (completion.status != IBV_WC_SUCCESS) {
    completion.opcode = work.opcode;
    Fail({.completion = completion, .of_probe = work.role != Role::kTransfer});
  } else if (work.is_receive()) {
    ++receives_used_;
    ++messages_received_;
  } else {
    delivery_.OnSuccess(work);
    if (work.is_outbound()) bytes_departed_ += work.length;
  }
  if (work.role == Role::kOwn) {
    --own_in_flight_;
  } else {
    completed_.Push({completion, true});
  }
}

// Of a request that was posted to the ibv_qp or an SRQ.
void WorkTracker::OnForeign(const ibv_wc& completion) {
  if (completion.status != IBV_WC_SUCCESS) {
    delivery_.OnForeignFailure();
    Fail({.completion = completion});
  } else if ((completion.opcode & IBV_WC_RECV) != 0) {
    ++messages_received_;
  } else if (iwarp_ && completion.opcode != IBV_WC_RDMA_READ) {
    delivery_.OnForeignDeparture();
  }
  completed_.Push({completion, false});
}

void WorkTracker::Fail(const Failure& failure) {
  if (!failure_) failure_ = failure;
}

const ibv_wc& WorkTracker::TakeCompletion() {
  const auto& [completion, is_tracked] = completed_.Pop();
  if (is_tracked) --((completion.opcode & IBV_WC_RECV) != 0 ? receives_owed_ : sends_owed_);
  return completion;
}

void WorkTracker::Stop() {
  stopped_ = true;
  if (hold_) std::exchange(hold_, nullptr)->Abandon();
}

void WorkTracker::SynthesizeFlush() {
  for (const Work& work : in_flight_.RemoveAll()) {
    Retire(work, {.status = IBV_WC_WR_FLUSH_ERR, .qp_num = queue_pair_.qp()->qp_num});
  }
}

// TCP takes only so much for a peer that is dead, so each MiB that leaves is a sign too.
std::uint64_t WorkTracker::signs_of_life() const {
  return messages_received_ + delivery_.confirmed() + (bytes_departed_ >> 20);
}

}  // namespace portcap
