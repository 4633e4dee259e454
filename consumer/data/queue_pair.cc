#include "portcap/consumer/data/queue_pair.h"

#include <fmt/core.h>

#include <cerrno>

#include "portcap/consumer/events/group_state.h"
#include "portcap/consumer/events/resource_cache.h"
#include "portcap/consumer/events/wait_set.h"

namespace portcap {
namespace {

constexpr int kMaxQueueDepth = 1 << 20;

template <typename T>
Result<void> CheckBelongs(std::string_view name, const T* object, const ibv_pd& pd) {
  if (object == nullptr || object->context == pd.context) return {};
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = fmt::format("the {} given is of {}, and not of the PD's open device", name,
                                    object->context->device->name),
               .remedy = "make both from one ibv_context"};
}

}  // namespace

Result<QueuePair> QueuePair::Create(const Environment& environment, const Port& port, Shape shape,
                                    const OwnVerbs& own) {
  if (shape.depth < 1 || shape.depth > kMaxQueueDepth) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = fmt::format("a queue depth of {} is out of range", shape.depth),
                 .remedy = fmt::format("ask for 1 to {}", kMaxQueueDepth)};
  }
  if (shape.group != nullptr && (own.cq != nullptr || own.qp != nullptr)) {
    return Error{
        .code = ErrorCode::kInvalidArgument,
        .cause = "a connection in a poll group uses the group's CQ, but own_verbs gave one",
        .remedy = "leave out the group, or the CQ and the QP"};
  }
  if (own.pd != nullptr || own.cq != nullptr || own.srq != nullptr || own.qp != nullptr) {
    return Borrow(environment, port, shape, own);
  }
  ResourceCache& resource_cache = *environment.resource_cache;
  if (auto shared = resource_cache.FindDomain(environment, port)) {
    // An open device can fill up, as siw's does at about 70 QPs, while a new one has room.
    if (Result<QueuePair> queue_pair = OnDevice(std::move(shared), shape)) return queue_pair;
  }
  return OnDevice(PORTCAP_TRY(resource_cache.OpenDomain(environment, port)), shape);
}

// A key works for every QP of its PD, so only a PD of its own keeps a peer to what it was given.
Result<QueuePair> QueuePair::OnDevice(std::shared_ptr<const Domain> shared, Shape shape) {
  if (shape.shares_pd) return In(std::move(shared), shape, {});
  return In(PORTCAP_TRY(Domain::Beside(std::move(shared))), shape, {});
}

Result<QueuePair> QueuePair::Borrow(const Environment& environment, const Port& port, Shape shape,
                                    const OwnVerbs& own) {
  ibv_pd* pd = own.qp != nullptr ? own.qp->pd : own.pd;
  if (pd == nullptr || (own.qp != nullptr && own.qp->qp_type != IBV_QPT_RC)) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = pd == nullptr ? "a CQ or an SRQ was given without a PD"
                                        : "the QP given is not reliable-connected",
                 .remedy = "give a PD with what was made beside it, or a QP of type IBV_QPT_RC"};
  }
  auto domain =
      PORTCAP_TRY(Domain::Borrow(environment.provider, port, pd, environment.provider_owner));
  if (own.qp == nullptr) {
    PORTCAP_TRY(CheckBelongs("CQ", own.cq, *pd));
    PORTCAP_TRY(CheckBelongs("SRQ", own.srq, *pd));
    return In(std::move(domain), shape, own);
  }
  QueuePair queue_pair;
  queue_pair.domain_ = std::move(domain);
  queue_pair.qp_ = CallerOwned(own.qp);
  queue_pair.limits_ = shape.limits;
  queue_pair.claim_ = environment.resource_cache->ClaimQp(own.qp);
  if (!queue_pair.claim_) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = fmt::format("QP {} already serves another connection", own.qp->qp_num),
                 .remedy = "give each connection a QP of its own, or end the other one first"};
  }
  if (own.qp->state != IBV_QPS_RESET) PORTCAP_TRY(queue_pair.Reset());
  return queue_pair;
}

Result<void> QueuePair::Reset() {
  PORTCAP_TRY(Modify({.qp_state = IBV_QPS_RESET}, IBV_QP_STATE));
  // siw reports success, and leaves a failed QP as it is.
  if (Query(IBV_QP_STATE).value_or({}).qp_state != IBV_QPS_ERR) return {};
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = fmt::format("QP {} has been used, and {} cannot reset it", qp()->qp_num,
                                    qp()->context->device->name),
               .remedy = "give a new QP each time that own_verbs is asked"};
}

Result<QueuePair> QueuePair::In(std::shared_ptr<const Domain> domain, Shape shape,
                                const OwnVerbs& own) {
  QueuePair queue_pair;
  queue_pair.domain_ = std::move(domain);
  if (own.cq == nullptr) {
    queue_pair.cqs_ = PORTCAP_TRY(
        shape.group != nullptr ? shape.group->CqsOn(queue_pair.domain_)
                               : CqSet::Create(queue_pair.domain_, shape.completion_channel));
    queue_pair.cq_ = PORTCAP_TRY(queue_pair.cqs_->Reserve(2 * shape.depth + kSpare));
  }
  PORTCAP_TRY(
      queue_pair.CreateQp(shape, own.cq != nullptr ? own.cq : queue_pair.cq_->get(), own.srq));
  return queue_pair;
}

Result<void> QueuePair::CreateQp(const Shape& shape, ibv_cq* cq, ibv_srq* srq) {
  limits_ = shape.limits;
  auto& [slices, inline_data] = limits_;
  if (slices > 1) slices = std::clamp(domain_->attributes().max_sge, 1, slices);
  // No query gives a device's limit on inline data, so less is asked for until it fits.
  while (true) {
    auto made = domain_->CreateQp(
        {.send_cq = cq,
         .recv_cq = cq,
         .srq = srq,
         .cap = {.max_send_wr = static_cast<std::uint32_t>(shape.depth + kSpare),
                 .max_recv_wr = srq != nullptr ? 0 : static_cast<std::uint32_t>(shape.depth),
                 .max_send_sge = static_cast<std::uint32_t>(slices),
                 .max_recv_sge = static_cast<std::uint32_t>(slices),
                 .max_inline_data = static_cast<std::uint32_t>(inline_data)},
         .qp_type = shape.type});
    if (made || inline_data == 0 || made.error().os_error != EINVAL) {
      qp_ = PORTCAP_TRY(std::move(made));
      return {};
    }
    inline_data = std::max(inline_data > 128 ? inline_data / 2 : inline_data - 16, 0);
  }
}

Result<void> QueuePair::Modify(ibv_qp_attr attributes, int mask) {
  if (const int os_error = domain_->verbs().modify_qp(qp(), &attributes, mask)) {
    return SystemError("change the queue pair's state", os_error);
  }
  return {};
}

Result<ibv_qp_attr> QueuePair::Query(int mask) const {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr unused{};
  if (const int os_error = domain_->verbs().query_qp(qp(), &attributes, mask, &unused)) {
    return SystemError("query the queue pair", os_error);
  }
  return attributes;
}

Result<void> QueuePair::Stop() {
  if (!stopped_) PORTCAP_TRY(Modify({.qp_state = IBV_QPS_ERR}, IBV_QP_STATE));
  stopped_ = true;
  claim_.reset();
  return {};
}

Ece QueuePair::QueryEce() const {
  ibv_ece ece{};
  return domain_->ece_verbs().query_ece(qp(), &ece) == 0 ? Ece{ece.vendor_id, ece.options} : Ece{};
}

Result<void> QueuePair::SetPeerEce(const Ece& peer) {
  const std::uint32_t vendor = QueryEce().vendor;
  if (vendor == 0) return {};
  // Another vendor's options mean nothing here.
  ibv_ece ece{.vendor_id = vendor, .options = peer.vendor == vendor ? peer.options : 0};
  const int os_error = domain_->ece_verbs().set_ece(qp(), &ece);
  if (os_error == 0 || os_error == EOPNOTSUPP) return {};
  return SystemError("agree on the queue pair's ECE options", os_error);
}

Result<std::optional<ibv_wc>> QueuePair::Poll() {
  ibv_wc completion{};
  const int count = Poll({&completion, 1});
  if (count < 0) return SystemError("poll the completion queue", EIO);
  return count > 0 ? std::optional(completion) : std::nullopt;
}

void QueuePair::AddTo(WaitSet& wait_set) const {
  wait_set.fds.Add(event_fd());
  if (cq_ && !cqs_->has_channel()) wait_set.WakeAfter(std::chrono::milliseconds(1));
}

Result<void> QueuePair::Arm() {
  if (!cqs_) return {};
  cqs_->ExpectEvents();
  return cqs_->Arm();
}

}  // namespace portcap
