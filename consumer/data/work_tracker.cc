#include "portcap/consumer/data/work_tracker.h"

#include <endian.h>
#include <sched.h>

#include <array>
#include <cerrno>

#include "portcap/capabilities/drivers.h"

namespace portcap {
namespace {

using Role = Work::Role;
using Use = RegistrationCache::Use;

// One request in this many is signaled whatever the program asks, so that the queue is freed.
constexpr int kMaxSignalInterval = 16;

constexpr ibv_wr_opcode VerbOf(const WorkRequest& request) {
  switch (request.opcode) {
    case Opcode::kSend:
      return request.immediate ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND;
    case Opcode::kWrite:
      return request.immediate ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
    case Opcode::kFetchAdd:
      return IBV_WR_ATOMIC_FETCH_AND_ADD;
    case Opcode::kCompareSwap:
      return IBV_WR_ATOMIC_CMP_AND_SWP;
    case Opcode::kRead:
      break;
  }
  return IBV_WR_RDMA_READ;
}

// By ibv_wr_opcode.
constexpr std::array kCompletionOpcodes{IBV_WC_RDMA_WRITE, IBV_WC_RDMA_WRITE, IBV_WC_SEND,
                                        IBV_WC_SEND,       IBV_WC_RDMA_READ,  IBV_WC_COMP_SWAP,
                                        IBV_WC_FETCH_ADD,  IBV_WC_LOCAL_INV,  IBV_WC_BIND_MW};
static_assert(kCompletionOpcodes[IBV_WR_BIND_MW] == IBV_WC_BIND_MW);

void SetRemote(const WorkRequest& request, ibv_send_wr& verb) {
  const auto [address, key] = request.remote;
  if (request.opcode == Opcode::kFetchAdd) {
    verb.wr.atomic = {address, request.operand, 0, key};
  } else if (request.opcode == Opcode::kCompareSwap) {
    verb.wr.atomic = {address, request.expected, request.operand, key};
  } else {
    verb.wr.rdma = {address, key};
  }
  verb.imm_data = htobe32(request.immediate.value_or(0));
}

}  // namespace

WorkTracker::WorkTracker(QueuePair queue_pair, const Port& port, const ConnectionOptions& options)
    : depth_(options.queue_depth),
      signal_interval_(std::min(kMaxSignalInterval, (depth_ + 1) / 2)),
      iwarp_(port.Has(Cap::kIwCm)),
      sinks_need_remote_write_(port.Has(Cap::kReadInv) && !TraitsOf(port.device).lax_read_sink),
      needs_probe_byte_(iwarp_ && TraitsOf(port.device).mishandles_empty_read),
      misreports_close_(TraitsOf(port.device).misreports_close),
      wants_each_confirmed_(iwarp_ && options.confirm_each_request),
      rules_(queue_pair, port),
      registrations_(
          queue_pair.domain(),
          {.trusts_peer = options.share_protection_domain,
           .sees_completions = queue_pair.cq_is_ours(),
           .has_atomics = !iwarp_,
           // A messenger's group exposes buffers that another thread may destroy during a bind.
           .trusts_windows = TraitsOf(port.device).has_exact_windows && queue_pair.cq_is_ours() &&
                             !options.share_protection_domain && !options.group}),
      delivery_(iwarp_),
      hold_(std::make_shared<SendHold>(queue_pair.qp())),
      queue_pair_(std::move(queue_pair)) {}

WorkTracker::~WorkTracker() {
  if (hold_) hold_->Abandon();
}

void WorkTracker::OfferProbeByte(Bytes& private_data) {
  if (needs_probe_byte_)
    probe_byte_ = ProbeByte::Register(queue_pair_.domain(), sinks_need_remote_write_);
  if (probe_byte_) probe_byte_->AppendOffer(private_data);
}

void WorkTracker::Start(int read_depth, std::optional<RemoteAddress> peer_probe_byte) {
  started_ = true;
  read_depth_ = read_depth;
  if (peer_probe_byte && can_probe() && !probe_byte_) {
    probe_byte_ = ProbeByte::Register(queue_pair_.domain(), sinks_need_remote_write_);
  }
  if (probe_byte_) peer_probe_byte_ = peer_probe_byte;
  confirms_each_ = wants_each_confirmed_ && can_probe() && !probe_is_risky();
  if (confirms_each_) Confirm(delivery_.last_outbound());
}

// Adds the slice to the chain's latest request. The work holds its registration.
[[gnu::always_inline]] inline Result<void> WorkTracker::AddSlice(const Slice& slice, Use use,
                                                                 Work& work) {
  if (slice.size() == 0) return {};
  const auto add = [&](const RegistrationRef& registration) {
    chain_.AddEntry(RegistrationCache::EntryOf(slice, registration));
    work.Hold(registration);
  };
  if (const RegistrationRef* recent = registrations_.FindRecent(slice, use)) [[likely]] {
    add(*recent);
  } else {
    add(PORTCAP_TRY(registrations_.Find(slice, use)));
  }
  work.length += static_cast<std::uint32_t>(slice.size());
  largest_request_ = std::max(largest_request_, work.length);
  return {};
}

Result<void> WorkTracker::Receive(std::span<const Slice> into, std::uint64_t tag) {
  if (queue_pair_.qp()->srq != nullptr) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "this connection receives through an SRQ",
                 .remedy = "post to that, with ibv_post_srq_recv"};
  }
  if (receives_owed_ == depth_) return Posted(ENOMEM);
  PORTCAP_TRY(rules_.CheckReceive(into));

  Work& work = in_flight_.Add();
  work.Start(IBV_WC_RECV, Role::kTransfer, tag);
  work.sequence = receives_posted_ + 1;
  const bool tracked = queue_pair_.cq_is_ours();
  const auto post = [&]() -> Result<void> {
    chain_.Reset(1, into.size() + 1);
    const ibv_send_wr& entries = chain_.AddRequest();
    for (const Slice& slice : into) {
      PORTCAP_TRY(AddSlice(slice, Use::kSink, work));
    }
    if (entries.num_sge == 0 && iwarp_) chain_.AddEntry({.lkey = kUnusedKey});
    ibv_recv_wr request{
        .wr_id = tracked ? work.id : tag, .sg_list = entries.sg_list, .num_sge = entries.num_sge};
    ibv_recv_wr* refused = nullptr;
    return Posted(ibv_post_recv(queue_pair_.qp(), &request, &refused));
  };
  Result<void> posted = post();
  if (!posted || !tracked) in_flight_.Remove(work);
  if (!posted) return posted;
  if (started_ && unused_receives() == 0) receives_ran_out_ = true;
  ++receives_posted_;
  if (tracked) ++receives_owed_;
  return posted;
}

inline Work& WorkTracker::StageWork(ibv_send_wr& request, ibv_wr_opcode opcode, Role role,
                                    std::uint64_t tag) {
  Work& work = in_flight_.Add();
  work.Start(kCompletionOpcodes[opcode], role, tag);
  request.wr_id = work.id;
  request.opcode = opcode;
  request.send_flags = IBV_SEND_SIGNALED;
  return work;
}

[[gnu::always_inline]] inline Result<void> WorkTracker::Stage(const WorkRequest& request) {
  PORTCAP_TRY(rules_.Check(request));
  ibv_send_wr& verb = chain_.AddRequest();
  Work& work = StageWork(verb, VerbOf(request), Role::kTransfer, request.tag);
  SetRemote(request, verb);
  work.reports_success = request.signaled;
  // siw completes a SEND before an earlier READ, so only a READ's own completion shows its end.
  work.signaled = request.signaled || (queue_pair_.cq_is_ours() &&
                                       (!work.reads_memory() || ++staged_run_ >= signal_interval_));
  if (work.signaled) {
    staged_run_ = 0;
  } else {
    verb.send_flags = 0;
  }

  if (const ByteView data = request.inline_data; !data.empty()) {
    work.length = static_cast<std::uint32_t>(data.size());
    verb.send_flags |= IBV_SEND_INLINE;
    chain_.AddEntry({reinterpret_cast<std::uintptr_t>(data.data()), work.length, kUnusedKey});
    return {};
  }
  const Use use = work.reads_memory()        ? Use::kSource
                  : sinks_need_remote_write_ ? Use::kRemotelyWritableSink
                                             : Use::kSink;
  for (const Slice& slice :
       request.slices.empty() ? std::span(&request.local, 1) : request.slices) {
    PORTCAP_TRY(AddSlice(slice, use, work));
  }
  if (iwarp_ && verb.num_sge == 0 && request.opcode == Opcode::kRead) AimAtNothing(verb);
  return {};
}

// To the program and its peer the request is empty, even where it reads a probe byte.
void WorkTracker::AimAtNothing(ibv_send_wr& request) {
  const bool reads = request.opcode == IBV_WR_RDMA_READ;
  // A peer on this host whose message woke us may have lost its core to us while it was sending.
  if (reads && probe_is_risky()) sched_yield();
  const bool reads_byte = reads && peer_probe_byte_;
  const auto [address, key] = reads_byte ? *peer_probe_byte_ : RemoteAddress{.key = kUnusedKey};
  request.wr.rdma = {address, key};
  if (reads) chain_.AddEntry(reads_byte ? probe_byte_->sink() : ibv_sge{.lkey = kUnusedKey});
}

void WorkTracker::StageEmpty(ibv_wr_opcode opcode, Role role, std::uint64_t tag) {
  ibv_send_wr& request = chain_.AddRequest();
  StageWork(request, opcode, role, tag);
  AimAtNothing(request);
}

// Forgets the chain's requests, apart from the first few.
void WorkTracker::Unstage(std::size_t kept) {
  for (const ibv_send_wr& request : chain_.requests().subspan(kept)) {
    in_flight_.Remove(in_flight_.At(request.wr_id));
  }
}

// Posts the chain. It is no failure if the device refuses a request beyond the first `needed`.
[[gnu::always_inline]] inline Result<void> WorkTracker::Submit(std::size_t needed) {
  const std::span<ibv_send_wr> requests = chain_.requests();
  auto [posted, os_error] = hold_ && hold_->Add(requests) ? PostOutcome{requests.size()}
                                                          : PostChain(queue_pair_.qp(), requests);
  if (os_error != 0) [[unlikely]] {
    // The rest of a batch that has begun is taken too, and fails as the connection ends.
    if (posted > 0 && posted < needed) {
      Fail({.os_error = std::abs(os_error), .of_batch = true});
      posted = needed;
    }
    Unstage(posted);
    if (posted == 0) return Posted(os_error);
  }
  for (const ibv_send_wr& request : requests.first(posted)) {
    Work& work = in_flight_.At(request.wr_id);
    work.sequence = delivery_.next_sequence();
    delivery_.OnPosted(work);
    ++(work.role == Role::kOwn ? own_in_flight_ : sends_owed_);
    if (work.signaled) {
      ++sends_in_flight_;
      unsignaled_run_ = 0;
    } else {
      unsignaled_.Push(work.id);
      ++unsignaled_run_;
    }
  }
  return {};
}

// To the caller's own CQ.
Result<void> WorkTracker::SubmitUntracked() {
  const std::span<ibv_send_wr> requests = chain_.requests();
  for (ibv_send_wr& request : requests) {
    Work& work = in_flight_.At(request.wr_id);
    request.wr_id = work.tag;
    has_untracked_outbound_ = has_untracked_outbound_ || work.is_outbound();
    in_flight_.Remove(work);
  }
  if (hold_ && hold_->Add(requests)) return {};
  const auto [posted, os_error] = PostChain(queue_pair_.qp(), requests);
  if (os_error == 0 || posted == 0) return Posted(os_error);
  Error error = Posted(os_error).error();
  error.cause += "; the batch's first " + std::to_string(posted) + " were posted";
  return error;
}

Result<void> WorkTracker::Post(std::span<const WorkRequest> requests) {
  if (!has_room_for(requests.size())) return RefuseForLackOfRoom();
  chain_.Reset(requests.size() + 1,
               requests.size() * static_cast<std::size_t>(queue_pair_.limits().max_slices) + 1);
  staged_run_ = unsignaled_run_;
  for (const WorkRequest& request : requests) {
    if (const Result<void> staged = Stage(request); !staged) {
      Unstage(0);
      return staged.error();
    }
  }
  if (!queue_pair_.cq_is_ours()) return SubmitUntracked();

  // The peer may close as soon as it has these requests, so their probe must not be far behind.
  const bool confirms = confirms_each_ && requests.back().opcode != Opcode::kRead;
  if (confirms && own_in_flight_ < std::min(kProbesAtPost, read_depth_)) {
    StageEmpty(IBV_WR_RDMA_READ, Role::kOwn, 0);
  }
  Result<void> posted = Submit(requests.size());
  if (confirms) delivery_.Want(delivery_.last_outbound());
  return posted;
}

Result<void> WorkTracker::RefuseForLackOfRoom() {
  SignalTail();
  return Posted(ENOMEM);
}

// Unsignaled requests keep their places until a later one completes.
void WorkTracker::SignalTail() {
  if (unsignaled_run_ > 0) PostEmptyWrite();
}

// A bind involves no peer, so it has no place in the order of delivery.
bool WorkTracker::PostBind(ibv_send_wr request) {
  Work& work = StageWork(request, IBV_WR_BIND_MW, Role::kOwn, 0);
  work.sequence = 0;
  if (PostChain(queue_pair_.qp(), {&request, 1}).os_error != 0) {
    in_flight_.Remove(work);
    return false;
  }
  ++own_in_flight_;
  ++sends_in_flight_;
  return true;
}

Result<void> WorkTracker::SubmitEmpty(ibv_wr_opcode opcode, Role role, std::uint64_t tag) {
  chain_.Reset(1, 1);
  StageEmpty(opcode, role, tag);
  return queue_pair_.cq_is_ours() ? Submit(1) : SubmitUntracked();
}

Result<std::uint64_t> WorkTracker::PostVisibleProbe(std::uint64_t tag) {
  if (!has_room_for(1)) return RefuseForLackOfRoom().error();
  const std::uint64_t sequence = delivery_.next_sequence();
  PORTCAP_TRY(SubmitEmpty(probe_opcode(), Role::kVisibleProbe, tag));
  return sequence;
}

void WorkTracker::Confirm(std::uint64_t sequence) {
  delivery_.Want(sequence);
  PostProbeIfNeeded(QueuePair::kSpare);
  if (!can_probe()) SignalTail();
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

// Gives whether the program is to have the completion, as does Track.
[[gnu::always_inline]] inline bool WorkTracker::Retire(Work& work, ibv_wc& completion) {
  completion.wr_id = work.tag;
  if (!work.is_receive() && work.signaled) --sends_in_flight_;
  if (work.opcode == IBV_WC_RDMA_READ) completion.byte_len = work.length;
  const bool succeeded = completion.status == IBV_WC_SUCCESS;
  if (!succeeded) [[unlikely]] {
    completion.opcode = work.opcode;
    if (misreports_close_ && completion.status == IBV_WC_LOC_QP_OP_ERR && !work.is_receive() &&
        work.HasSoundKeys()) {
      completion.status = IBV_WC_WR_FLUSH_ERR;
    }
    Fail({.completion = completion, .of_probe = work.role != Role::kTransfer});
  } else if (work.is_receive()) {
    OnSignOfLife();
    ++receives_used_;
    ++messages_received_;
  } else {
    OnSignOfLife();
    delivery_.OnSuccess(work);
    if (work.is_outbound()) bytes_departed_ += work.length;
  }
  const bool is_own = work.role == Role::kOwn;
  const bool reports = !is_own && (work.reports_success || !succeeded);
  if (!reports) --(is_own ? own_in_flight_ : sends_owed_);
  in_flight_.Remove(work);
  return reports;
}

void WorkTracker::RetireUnsignaledBefore(std::uint64_t sequence) {
  for (; !unsignaled_.empty(); unsignaled_.Pop()) {
    Work* work = in_flight_.Find(unsignaled_.front());
    if (work == nullptr) continue;
    if (work->sequence >= sequence) return;
    ibv_wc success{};
    Retire(*work, success);
  }
}

[[gnu::always_inline]] inline bool WorkTracker::Track(ibv_wc& completion) {
  if (!WorkTable::IsOurs(completion.wr_id)) {
    OnForeign(completion);
    return false;
  }
  Work* work = in_flight_.Find(completion.wr_id);
  if (work == nullptr) return false;
  if (!unsignaled_.empty() && !work->is_receive() && completion.status == IBV_WC_SUCCESS) {
    RetireUnsignaledBefore(work->sequence);
  }
  return Retire(*work, completion);
}

void WorkTracker::OnCompletion(ibv_wc& completion) {
  if (Track(completion)) completed_.Push({completion, true});
}

WorkTracker::Polled WorkTracker::PollInto(ibv_wc& into) {
  PostDueProbe();
  const int count = queue_pair_.Poll({&into, 1});
  if (count == 0) return Polled::kNothing;
  if (count < 0) OnCqFailure(EIO);
  if (count < 0 || !Track(into)) return Polled::kOther;
  if (into.status != IBV_WC_SUCCESS) {
    completed_.Push({into, true});
    return Polled::kOther;
  }
  OnTaken(into);
  return Polled::kSuccess;
}

bool WorkTracker::Poll() {
  std::array<ibv_wc, 16> polled;  // NOLINT(*-member-init): the device fills it.
  const int count = queue_pair_.Poll(polled);
  if (count < 0) OnCqFailure(EIO);
  for (int i = 0; i < count; ++i) OnCompletion(polled[static_cast<std::size_t>(i)]);
  return count > 0;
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

void WorkTracker::Stop() {
  stopped_ = true;
  if (hold_) std::exchange(hold_, nullptr)->Abandon();
}

void WorkTracker::SynthesizeFlush() {
  for (Work* work : in_flight_.All()) {
    ibv_wc flushed{.status = IBV_WC_WR_FLUSH_ERR, .qp_num = queue_pair_.qp()->qp_num};
    if (Retire(*work, flushed)) completed_.Push({flushed, true});
  }
}

// TCP takes only so much for a peer that is dead, so each MiB that leaves is a sign too.
std::uint64_t WorkTracker::signs_of_life() const {
  return messages_received_ + delivery_.confirmed() + (bytes_departed_ >> 20);
}

}  // namespace portcap
