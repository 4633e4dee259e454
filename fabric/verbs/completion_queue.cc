#include "portcap/fabric/verbs/completion_queue.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "portcap/fabric/verbs/calls.h"
#include "portcap/fabric/verbs/limits.h"
#include "portcap/fabric/verbs/qp.h"

namespace portcap::fabric::verbs {
namespace {

thread_local std::optional<TimePoint> spinning_since;

bool IsValidSize(const Context& owner, std::int64_t entries) {
  return entries >= 1 && entries <= owner.adapter.options.limits.cq_entries;
}

// Devices round up so, and programs have come to lean on the slack.
int RoundedSize(std::uint32_t entries) { return static_cast<int>(std::bit_ceil(entries + 1) - 1); }

template <typename T, auto Field>
T Read(ibv_cq_ex* cq) {
  return Cq::Of(cq)->current().*Field;
}

// For the fields that no queue here can be created with.
template <typename T>
T Zero(ibv_cq_ex*) {
  return 0;
}

constexpr ibv_cq_ex kPollOps{
    .start_poll =
        [](ibv_cq_ex* cq, ibv_poll_cq_attr* attributes) {
          return attributes != nullptr && attributes->comp_mask != 0 ? EINVAL
                                                                     : Cq::Of(cq)->StartPoll();
        },
    .next_poll = [](ibv_cq_ex* cq) { return Cq::Of(cq)->NextPoll(); },
    .end_poll = [](ibv_cq_ex* cq) { Cq::Of(cq)->EndPoll(); },
    .read_opcode = Read<ibv_wc_opcode, &ibv_wc::opcode>,
    .read_vendor_err = Read<std::uint32_t, &ibv_wc::vendor_err>,
    .read_byte_len = Read<std::uint32_t, &ibv_wc::byte_len>,
    .read_imm_data = [](ibv_cq_ex* cq) { return Cq::Of(cq)->current().imm_data; },
    .read_qp_num = Read<std::uint32_t, &ibv_wc::qp_num>,
    .read_src_qp = Read<std::uint32_t, &ibv_wc::src_qp>,
    .read_wc_flags = Read<unsigned, &ibv_wc::wc_flags>,
    .read_slid = Read<std::uint32_t, &ibv_wc::slid>,
    .read_sl = Read<std::uint8_t, &ibv_wc::sl>,
    .read_dlid_path_bits = Read<std::uint8_t, &ibv_wc::dlid_path_bits>,
    .read_completion_ts = Zero<std::uint64_t>,
    .read_cvlan = Zero<std::uint16_t>,
    .read_flow_tag = Zero<std::uint32_t>,
    .read_tm_info = [](ibv_cq_ex*, ibv_wc_tm_info* info) { *info = {}; },
    .read_completion_wallclock_ns = Zero<std::uint64_t>,
};

std::uint32_t FlagsOf(const ibv_cq_init_attr_ex& attributes) {
  return HasAny(attributes.comp_mask, IBV_CQ_INIT_ATTR_MASK_FLAGS) ? attributes.flags : 0;
}

int CheckAttributes(const Context& owner, const ibv_cq_init_attr_ex& attributes) {
  constexpr unsigned kFlags =
      IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
  if (!HasAll(IBV_CQ_INIT_ATTR_MASK_FLAGS, attributes.comp_mask) ||
      !HasAll(kFlags, FlagsOf(attributes)) || !HasAll(IBV_WC_STANDARD_FLAGS, attributes.wc_flags)) {
    return EOPNOTSUPP;
  }
  if (!IsValidSize(owner, attributes.cqe) || attributes.comp_vector >= kCompletionVectors)
    return EINVAL;
  if (attributes.channel != nullptr && !owner.channels.Has(CompChannel::Of(attributes.channel))) {
    return EINVAL;
  }
  return owner.CheckRoomIn(&Context::cqs);
}

}  // namespace

Cq::Cq(Context& owner, const ibv_cq_init_attr_ex& attributes)
    : ibv_cq_ex(kPollOps),
      owner_(owner),
      channel_(CompChannel::Of(attributes.channel)),
      ignores_overrun_(HasAny(FlagsOf(attributes), IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN)) {
  context = &owner.context;
  channel = attributes.channel;
  cq_context = attributes.cq_context;
  handle = owner.adapter.NextNumber();
  cqe = RoundedSize(attributes.cqe);
}

void Cq::Add(Completion completion) {
  const std::lock_guard lock(mutex_);
  if (broken_ || std::ssize(completions_) == cqe) {
    if (!ignores_overrun_) return Overrun(completion.wc);
    completions_.Pop();
  }
  const bool urgent = completion.solicited || completion.wc.status != IBV_WC_SUCCESS;
  const bool notifies = armed_ == Armed::kForAny || (armed_ == Armed::kForSolicited && urgent);
  completions_.Push(std::move(completion));
  if (Rng* rng = owner_.adapter.engine.jitter()) Reorder(*rng);
  has_completions_ = true;
  if (!notifies) return;
  // Still under the lock, so that whoever has polled the completion finds its event too.
  armed_ = Armed::kNo;
  if (channel_) channel_->events->Push(plain(), {{.cq = plain()}});
}

// Verbs promise an order only within each queue.
void Cq::Reorder(Rng& rng) {
  for (std::size_t i = completions_.size() - 1; i > 0; --i) {
    if (completions_[i - 1].wc.qp_num == completions_[i].wc.qp_num || rng.OneIn(3)) return;
    std::swap(completions_[i - 1], completions_[i]);
  }
}

void Cq::Overrun(const ibv_wc& lost) {
  if (!broken_) {
    owner_.adapter.engine.checker().Report(
        Check::kCqOverrun,
        fmt::format("QP {} of {}, request {:#x}: its completion found the CQ's {} entries full",
                    lost.qp_num, owner_.adapter.identity.name, lost.wr_id, cqe));
    owner_.events->Push(plain(), {{.cq = plain()}, IBV_EVENT_CQ_ERR});
  }
  broken_ = true;
  aftermath_ = owner_.adapter.engine.After({}, [this] { FailQps(); });
}

void Cq::FailQps() {
  for (const auto& [number, qp] : owner_.adapter.qps) {
    if (qp->CompletesOn(*this)) qp->Fail(IBV_EVENT_QP_FATAL);
  }
}

// Counts an empty poll. Threads may miscount each other's, which does no harm.
bool Cq::IsSpunOn() {
  constexpr int kPollsOfSpin = 16;
  const int polls = empty_polls_.load(std::memory_order_relaxed);
  if (polls < kPollsOfSpin) empty_polls_.store(polls + 1, std::memory_order_relaxed);
  return polls == kPollsOfSpin;
}

int Cq::Poll(std::span<ibv_wc> out) {
  Engine& engine = owner_.adapter.engine;
  engine.BeforePoll();
  const int count = has_completions_ ? Take(out) : 0;
  if (count == 0) {
    engine.AfterEmptyPoll(armed_ != Armed::kNo);
    if (IsSpunOn()) engine.Yield(spinning_since);
  } else {
    engine.AfterPoll();
    spinning_since.reset();
    empty_polls_.store(0, std::memory_order_relaxed);
  }
  return count;
}

int Cq::Take(std::span<ibv_wc> out) {
  const std::lock_guard lock(mutex_);
  if (broken_ && completions_.empty()) return -EOVERFLOW;
  const std::size_t count = std::min(out.size(), completions_.size());
  for (ibv_wc& wc : out.first(count)) {
    const Completion completion = completions_.Pop();
    wc = completion.wc;
    if (completion.free_slots) *completion.free_slots += completion.slots;
  }
  has_completions_ = broken_ || !completions_.empty();
  return static_cast<int>(count);
}

void Cq::Purge(std::uint32_t qp_number) {
  const std::lock_guard lock(mutex_);
  for (std::size_t left = completions_.size(); left > 0; --left) {
    Completion completion = completions_.Pop();
    if (completion.wc.qp_num != qp_number) completions_.Push(std::move(completion));
  }
  has_completions_ = broken_ || !completions_.empty();
}

void Cq::Arm(bool solicited_only) {
  {
    const std::lock_guard lock(mutex_);
    armed_ = std::max(armed_.load(), solicited_only ? Armed::kForSolicited : Armed::kForAny);
  }
  empty_polls_ = 0;
  owner_.adapter.engine.BeforeSleep();
}

int Cq::Resize(int entries) {
  const std::lock_guard lock(mutex_);
  if (!IsValidSize(owner_, entries) || entries < std::ssize(completions_)) return EINVAL;
  cqe = RoundedSize(static_cast<std::uint32_t>(entries));
  return 0;
}

int Cq::StartPoll() {
  poller_.lock();
  const int error = NextPoll();
  if (error != 0) poller_.unlock();
  return error;
}

int Cq::NextPoll() {
  const int count = Poll({&current_, 1});
  if (count <= 0) return count == 0 ? ENOENT : -count;
  status = current_.status;
  wr_id = current_.wr_id;
  return 0;
}

ibv_comp_channel* CreateCompChannel(ibv_context* context) {
  Context& owner = Context::Of(context);
  const Lock lock = owner.Enter();
  if (!owner.adapter.present) return Null(EIO);
  auto events = EventQueue::Open();
  if (!events) return Null(events.error().os_error);
  return &owner.channels.Make(context, *std::move(events));
}

int DestroyCompChannel(ibv_comp_channel* channel) {
  Context& owner = Context::Of(channel->context);
  const Lock lock = owner.Enter();
  return Report(owner.channels.DestroyIfUnused(CompChannel::Of(channel)));
}

ibv_cq_ex* CreateCqEx(ibv_context* context, ibv_cq_init_attr_ex* attributes) {
  Context& owner = Context::Of(context);
  const Lock lock = owner.Enter();
  if (const int error = CheckAttributes(owner, *attributes)) return Null(error);
  return &owner.cqs.Make(owner, *attributes);
}

ibv_cq* CreateCq(ibv_context* context, int entries, void* user, ibv_comp_channel* channel,
                 int vector) {
  ibv_cq_init_attr_ex attributes{.cqe = static_cast<std::uint32_t>(entries),
                                 .cq_context = user,
                                 .channel = channel,
                                 .comp_vector = static_cast<std::uint32_t>(vector)};
  return ibv_cq_ex_to_cq(CreateCqEx(context, &attributes));
}

int ResizeCq(ibv_cq* cq, int entries) {
  Context& owner = Context::Of(cq->context);
  const Lock lock = owner.Enter();
  return Report(owner.cqs.Has(Cq::Of(cq)) ? Cq::Of(cq)->Resize(entries) : ENOENT);
}

int DestroyCq(ibv_cq* cq) {
  Cq& queue = *Cq::Of(cq);
  Context& owner = Context::Of(queue.context);
  Lock lock = owner.Enter();
  if (const int error = owner.cqs.CheckUnused(&queue)) return Report(error);
  lock.unlock();
  owner.events->Forget(cq);
  if (queue.channel != nullptr) CompChannel::Of(queue.channel)->events->Forget(cq);
  lock.lock();
  owner.cqs.Destroy(queue);
  return 0;
}

int PollCq(ibv_cq* cq, int room, ibv_wc* out) {
  return Cq::Of(cq)->Poll({out, static_cast<std::size_t>(std::max(room, 0))});
}

int ReqNotifyCq(ibv_cq* cq, int solicited_only) {
  Cq::Of(cq)->Arm(solicited_only != 0);
  return 0;
}

int GetCqEvent(ibv_comp_channel* channel, ibv_cq** cq, void** user) {
  const std::shared_ptr<EventQueue> events = CompChannel::Of(channel)->events;
  Context::Of(channel->context).adapter.engine.BeforeSleep();
  const auto taken = events->Take();
  if (!taken) return MinusOne(taken.error().os_error);
  *cq = taken->element.cq;
  *user = Cq::Of(*cq)->cq_context;
  return 0;
}

void AckCqEvents(ibv_cq* cq, unsigned count) {
  const CompChannel* channel = CompChannel::Of(Cq::Of(cq)->channel);
  if (channel != nullptr) channel->events->Acknowledge(cq, count);
}

}  // namespace portcap::fabric::verbs
