#include "portcap/fabric/verbs/qp_handle.h"

#include <algorithm>

#include "portcap/fabric/verbs/calls.h"
#include "portcap/fabric/verbs/limits.h"

namespace portcap::fabric::verbs {
namespace {

bool Offers(const Adapter& adapter, ibv_qp_type type) {
  if (type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV) return adapter.OffersXrc();
  return type == IBV_QPT_RC || ((type == IBV_QPT_UC || type == IBV_QPT_UD) && !adapter.iwarp);
}

// Real devices put data where its SGE would go. rdma_xclient counts on that without asking.
constexpr std::uint32_t kMinInline = sizeof(ibv_sge);

// Keeps only what the mask vouches for and the type uses, since the rest may hold anything.
ibv_qp_init_attr_ex Relevant(const ibv_qp_init_attr_ex& given) {
  const auto has = [&](unsigned bit) { return HasAny(given.comp_mask, bit); };
  ibv_qp_init_attr_ex kept{.qp_context = given.qp_context,
                           .qp_type = given.qp_type,
                           .sq_sig_all = given.sq_sig_all,
                           .comp_mask = given.comp_mask};
  if (has(IBV_QP_INIT_ATTR_CREATE_FLAGS)) kept.create_flags = given.create_flags;
  if (has(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)) kept.send_ops_flags = given.send_ops_flags;
  if (given.qp_type == IBV_QPT_XRC_RECV) {
    if (has(IBV_QP_INIT_ATTR_XRCD)) kept.xrcd = given.xrcd;
    return kept;
  }
  if (has(IBV_QP_INIT_ATTR_PD)) kept.pd = given.pd;
  kept.send_cq = given.send_cq;
  kept.cap = {.max_send_wr = given.cap.max_send_wr,
              .max_send_sge = std::max(given.cap.max_send_sge, 1U),
              .max_inline_data = std::max(given.cap.max_inline_data, kMinInline)};
  if (given.qp_type == IBV_QPT_XRC_SEND) return kept;
  kept.recv_cq = given.recv_cq;
  kept.srq = given.srq;
  if (given.srq != nullptr) return kept;
  kept.cap.max_recv_wr = given.cap.max_recv_wr;
  kept.cap.max_recv_sge = std::max(given.cap.max_recv_sge, 1U);
  return kept;
}

bool HasItsObjects(const Context& owner, const ibv_qp_init_attr_ex& given) {
  if (given.qp_type == IBV_QPT_XRC_RECV) return owner.xrcds.Has(Xrcd::Of(given.xrcd));
  if (!owner.pds.Has(Pd::Of(given.pd)) || !owner.cqs.Has(Cq::Of(given.send_cq))) return false;
  const Srq* srq = Srq::Of(given.srq);
  if (srq != nullptr && (!owner.srqs.Has(srq) || srq->is_xrc())) return false;
  return given.qp_type == IBV_QPT_XRC_SEND || owner.cqs.Has(Cq::Of(given.recv_cq));
}

bool Fits(const ibv_qp_cap& capacity, const QueueLimits& limits) {
  return std::max(capacity.max_send_wr, capacity.max_recv_wr) <= limits.work_requests &&
         std::max(capacity.max_send_sge, capacity.max_recv_sge) <= limits.sges &&
         capacity.max_inline_data <= limits.inline_data;
}

int CheckAttributes(const Context& owner, const ibv_qp_init_attr_ex& given) {
  constexpr unsigned kKnown = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
                              IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  const Adapter& adapter = owner.adapter;
  if (!adapter.present) return EIO;
  if (!Offers(adapter, given.qp_type) || !HasAll(kKnown, given.comp_mask) ||
      given.create_flags != 0) {
    return EOPNOTSUPP;
  }
  // An XRC receiver sends nothing, but programs give both ends the same flags.
  if (given.qp_type != IBV_QPT_XRC_RECV &&
      !HasAll(SendOpsOf(given.qp_type, adapter.iwarp), given.send_ops_flags)) {
    return EOPNOTSUPP;
  }
  return HasItsObjects(owner, given) && Fits(given.cap, adapter.options.limits) ? 0 : EINVAL;
}

}  // namespace

QpHandle::QpHandle(Context& owner, std::shared_ptr<Qp> held, const ibv_qp_init_attr_ex& given)
    : ibv_qp_ex(BuilderOps()),
      owner(owner),
      qp(std::move(held)),
      xrcd(Xrcd::Of(given.xrcd)),
      has_builders(HasAny(given.comp_mask, IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)),
      batch(given.send_ops_flags) {
  qp_base = {.context = &owner.context,
             .qp_context = given.qp_context,
             .pd = given.pd,
             .send_cq = given.send_cq,
             .recv_cq = given.recv_cq,
             .srq = given.srq,
             .handle = owner.adapter.NextNumber(),
             .qp_num = qp->name.number,
             .state = IBV_QPS_RESET,
             .qp_type = qp->type};
  qp->handles.push_back(&qp_base);
}

void QpHandle::Release() { std::erase(qp->handles, &qp_base); }

ibv_qp* CreateQpEx(ibv_context* context, ibv_qp_init_attr_ex* attributes) {
  Context& owner = Context::Of(context);
  Adapter& adapter = owner.adapter;
  const ibv_qp_init_attr_ex given = Relevant(*attributes);
  Lock lock = owner.Enter();
  if (const int error = CheckAttributes(owner, given)) return Null(error);

  lock.unlock();
  const auto name = adapter.engine.uplink().CreateQp(GetDeviceIndex(&adapter), adapter.iwarp);
  if (!name) return Null(name.error().os_error);
  lock.lock();
  if (!adapter.present) return Null(EIO);

  attributes->cap = given.cap;
  ibv_qp& qp = owner.qps.Make(owner, std::make_shared<Qp>(adapter, *name, given), given).qp_base;
  // An XRC receiver holds no PD, but librdmacm reads back the one that it gave.
  if (HasAny(given.comp_mask, IBV_QP_INIT_ATTR_PD)) qp.pd = attributes->pd;
  return &qp;
}

ibv_qp* CreateQp(ibv_pd* pd, ibv_qp_init_attr* attributes) {
  ibv_qp_init_attr_ex extended{.qp_context = attributes->qp_context,
                               .send_cq = attributes->send_cq,
                               .recv_cq = attributes->recv_cq,
                               .srq = attributes->srq,
                               .cap = attributes->cap,
                               .qp_type = attributes->qp_type,
                               .sq_sig_all = attributes->sq_sig_all,
                               .comp_mask = IBV_QP_INIT_ATTR_PD,
                               .pd = pd};
  ibv_qp* qp = CreateQpEx(pd->context, &extended);
  attributes->cap = extended.cap;
  return qp;
}

ibv_qp* OpenQp(ibv_context* context, ibv_qp_open_attr* attributes) {
  constexpr unsigned kNeeded = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;
  const unsigned mask = attributes->comp_mask;
  Context& owner = Context::Of(context);
  const Lock lock = owner.Enter();
  if (!owner.adapter.present) return Null(EIO);
  if (!owner.adapter.OffersXrc() || mask >= IBV_QP_OPEN_ATTR_RESERVED) return Null(EOPNOTSUPP);
  if (!HasAll(mask, kNeeded) || attributes->qp_type != IBV_QPT_XRC_RECV) return Null(EINVAL);

  const ibv_qp_init_attr_ex given{
      .qp_context = HasAny(mask, IBV_QP_OPEN_ATTR_CONTEXT) ? attributes->qp_context : nullptr,
      .qp_type = IBV_QPT_XRC_RECV,
      .xrcd = attributes->xrcd};
  const auto found = owner.adapter.qps.find(attributes->qp_num);
  if (!HasItsObjects(owner, given) || found == owner.adapter.qps.end()) return Null(EINVAL);
  const Qp& qp = *found->second;
  if (qp.domain != Xrcd::Of(given.xrcd)->domain || qp.handles.empty()) return Null(EINVAL);
  return &owner.qps.Make(owner, QpHandle::Of(qp.handles.front()).qp, given).qp_base;
}

ibv_qp_ex* QpToQpEx(ibv_qp* qp) {
  QpHandle& handle = QpHandle::Of(qp);
  if (!handle.has_builders) return Null(EOPNOTSUPP);
  return &handle;
}

// As in libibverbs, `state` is only what the program last set or asked for.
int ModifyQp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
  QpHandle& handle = QpHandle::Of(qp);
  Context& owner = Context::Of(qp->context);
  const Lock lock = owner.Enter();
  if (!owner.qps.Has(&handle)) return Report(ENOENT);
  if (const int error = handle.qp->Modify(*attributes, static_cast<unsigned>(mask))) {
    return Report(error);
  }
  if ((mask & IBV_QP_STATE) != 0) qp->state = attributes->qp_state;
  return 0;
}

int QueryQp(ibv_qp* qp, ibv_qp_attr* attributes, int mask, ibv_qp_init_attr* initial) {
  QpHandle& handle = QpHandle::Of(qp);
  Context& owner = Context::Of(qp->context);
  const Lock lock = owner.Enter();
  if (!owner.qps.Has(&handle)) return Report(ENOENT);
  *attributes = handle.qp->Query();
  if ((mask & IBV_QP_STATE) != 0) qp->state = attributes->qp_state;
  *initial = {.qp_context = qp->qp_context,
              .send_cq = qp->send_cq,
              .recv_cq = qp->recv_cq,
              .srq = qp->srq,
              .cap = handle.qp->capacity,
              .qp_type = qp->qp_type,
              .sq_sig_all = handle.qp->signals_all ? 1 : 0};
  return 0;
}

int DestroyQp(ibv_qp* qp) {
  QpHandle& handle = QpHandle::Of(qp);
  Context& owner = Context::Of(qp->context);
  Lock lock = owner.EnterKeepingPosts();
  if (const int error = owner.qps.CheckUnused(&handle)) return Report(error);
  if (!handle.groups.empty() && owner.adapter.present) return Report(EBUSY);
  handle.Release();
  lock.unlock();
  owner.events->Forget(qp);
  lock.lock();
  owner.qps.Destroy(handle);
  return 0;
}

int PostSend(ibv_qp* qp, ibv_send_wr* list, ibv_send_wr** bad) {
  QpHandle& handle = QpHandle::Of(qp);
  const Lock lock = handle.owner.EnterKeepingPosts();
  return Report(handle.qp->PostSend(list, bad));
}

// A window of type 1 is bound only so, and the device picks its next tag.
int BindMw(ibv_qp* qp, ibv_mw* mw, ibv_mw_bind* bind) {
  ibv_send_wr request{
      .wr_id = bind->wr_id, .opcode = IBV_WR_BIND_MW, .send_flags = bind->send_flags};
  request.bind_mw = {mw, ibv_inc_rkey(mw->rkey), bind->bind_info};
  QpHandle& handle = QpHandle::Of(qp);
  const Lock lock = handle.owner.EnterKeepingPosts();
  const int error = handle.qp->PostAllOrNone({&request, 1}, IBV_MW_TYPE_1);
  if (error == 0) mw->rkey = request.bind_mw.rkey;
  return Report(error);
}

int PostRecv(ibv_qp* qp, ibv_recv_wr* list, ibv_recv_wr** bad) {
  QpHandle& handle = QpHandle::Of(qp);
  const Lock lock = handle.owner.EnterKeepingPosts();
  return Report(handle.qp->PostRecv(list, bad));
}

}  // namespace portcap::fabric::verbs
