#include "portcap/fabric/verbs/receive_queue.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "portcap/fabric/verbs/calls.h"
#include "portcap/fabric/verbs/limits.h"

namespace portcap::fabric::verbs {
namespace {

ibv_srq_type TypeOf(const ibv_srq_init_attr_ex& attributes) {
  return HasAny(attributes.comp_mask, IBV_SRQ_INIT_ATTR_TYPE) ? attributes.srq_type
                                                              : IBV_SRQT_BASIC;
}

int CheckAttributes(const Context& owner, const ibv_srq_init_attr_ex& attributes) {
  const auto is_given = [&](unsigned bit, bool valid) {
    return HasAny(attributes.comp_mask, bit) && valid;
  };
  if (const int error = owner.CheckRoomIn(&Context::srqs)) return error;
  if (attributes.comp_mask >= IBV_SRQ_INIT_ATTR_TM) return EOPNOTSUPP;
  if (TypeOf(attributes) != IBV_SRQT_BASIC) {
    if (TypeOf(attributes) != IBV_SRQT_XRC || !owner.adapter.OffersXrc()) return EOPNOTSUPP;
    if (!is_given(IBV_SRQ_INIT_ATTR_XRCD, owner.xrcds.Has(Xrcd::Of(attributes.xrcd))))
      return EINVAL;
    if (!is_given(IBV_SRQ_INIT_ATTR_CQ, owner.cqs.Has(Cq::Of(attributes.cq)))) return EINVAL;
  }
  if (!is_given(IBV_SRQ_INIT_ATTR_PD, owner.pds.Has(Pd::Of(attributes.pd)))) return EINVAL;
  const ibv_srq_attr& size = attributes.attr;
  const QueueLimits& limits = owner.adapter.options.limits;
  const bool fits = size.max_wr <= limits.work_requests && size.max_sge <= limits.sges;
  return size.max_wr > 0 && fits ? 0 : EINVAL;
}

// Openings of one file share a domain. Without a file, it is a new one.
Result<std::shared_ptr<XrcDomain>> FindDomain(Adapter& adapter, int fd, unsigned flags) {
  const bool creates = HasAny(flags, O_CREAT);
  if (fd == -1) {
    if (!creates) return Errno(EINVAL);
    return std::make_shared<XrcDomain>();
  }
  struct stat file{};
  if (fstat(fd, &file) != 0) return Errno(errno);
  std::erase_if(adapter.xrc_domains, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<XrcDomain>& known = adapter.xrc_domains[{file.st_dev, file.st_ino}];
  if (auto domain = known.lock()) {
    if (HasAny(flags, O_EXCL)) return Errno(EINVAL);
    return domain;
  }
  if (!creates) return Errno(EAGAIN);
  auto domain = std::make_shared<XrcDomain>();
  known = domain;
  return domain;
}

}  // namespace

int ReceiveQueue::Post(ibv_recv_wr* list, ibv_recv_wr** bad, const KeyTable& keys, const Pd& pd) {
  for (ibv_recv_wr* request = list; request != nullptr; request = request->next) {
    if (const int error = Add(*request, keys, pd)) {
      *bad = request;
      return error;
    }
  }
  return 0;
}

int ReceiveQueue::Add(const ibv_recv_wr& request, const KeyTable& keys, const Pd& pd) {
  if (receives_.size() >= max_wr_) return ENOMEM;
  if (request.num_sge < 0 || std::cmp_greater(request.num_sge, max_sge_)) return EINVAL;
  Receive receive{request.wr_id, {request.sg_list, request.sg_list + request.num_sge}};
  receive.had_valid_keys = keys.Allows(pd, receive.sges, IBV_ACCESS_LOCAL_WRITE);
  receives_.Push(std::move(receive));
  return 0;
}

std::optional<Receive> ReceiveQueue::Take() {
  if (receives_.empty()) return std::nullopt;
  return receives_.Pop();
}

int ReceiveQueue::Resize(std::uint32_t max_wr) {
  if (max_wr == 0 || max_wr < receives_.size()) return EINVAL;
  max_wr_ = max_wr;
  return 0;
}

Srq::Srq(Context& owner, const ibv_srq_init_attr_ex& attributes, Xrcd* xrcd, Cq* cq)
    : ibv_srq{.context = &owner.context,
              .srq_context = attributes.srq_context,
              .pd = attributes.pd,
              .handle = owner.adapter.NextNumber()},
      pd_(Pd::Of(attributes.pd)),
      xrcd_(xrcd),
      cq_(cq),
      queue_(attributes.attr.max_wr, std::max(attributes.attr.max_sge, 1U)) {
  if (xrcd_) xrcd_->domain->srqs.emplace(number(), this);
}

int Srq::Post(ibv_recv_wr* list, ibv_recv_wr** bad) {
  return queue_.Post(list, bad, Context::Of(context).adapter.keys, *pd_);
}

void Srq::LeaveDomain() {
  if (xrcd_) xrcd_->domain->srqs.erase(number());
}

std::optional<Receive> Srq::Take() {
  std::optional<Receive> receive = queue_.Take();
  if (receive && queue_.size() < limit_) {
    limit_ = 0;
    ibv_srq* const self = this;
    Context::Of(context).events->Push(self, {{.srq = self}, IBV_EVENT_SRQ_LIMIT_REACHED});
  }
  return receive;
}

int Srq::Modify(const ibv_srq_attr& attributes, unsigned mask) {
  if (!HasAll(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT, mask)) return EINVAL;
  const std::uint32_t max_wr = HasAny(mask, IBV_SRQ_MAX_WR) ? attributes.max_wr : queue_.max_wr();
  const std::uint32_t limit = HasAny(mask, IBV_SRQ_LIMIT) ? attributes.srq_limit : limit_;
  if (limit > max_wr) return EINVAL;
  if (max_wr > Context::Of(context).adapter.options.limits.work_requests) return EINVAL;
  if (const int error = queue_.Resize(max_wr)) return error;
  limit_ = limit;
  return 0;
}

ibv_srq* CreateSrqEx(ibv_context* context, ibv_srq_init_attr_ex* attributes) {
  Context& owner = Context::Of(context);
  const Lock lock = owner.Enter();
  if (const int error = CheckAttributes(owner, *attributes)) return Null(error);
  const bool xrc = TypeOf(*attributes) == IBV_SRQT_XRC;
  Srq& srq = owner.srqs.Make(owner, *attributes, xrc ? Xrcd::Of(attributes->xrcd) : nullptr,
                             xrc ? Cq::Of(attributes->cq) : nullptr);
  attributes->attr.max_sge = srq.attributes().max_sge;
  return &srq;
}

ibv_srq* CreateSrq(ibv_pd* pd, ibv_srq_init_attr* attributes) {
  ibv_srq_init_attr_ex extended{.srq_context = attributes->srq_context,
                                .attr = attributes->attr,
                                .comp_mask = IBV_SRQ_INIT_ATTR_PD,
                                .pd = pd};
  ibv_srq* srq = CreateSrqEx(pd->context, &extended);
  attributes->attr = extended.attr;
  return srq;
}

int ModifySrq(ibv_srq* srq, ibv_srq_attr* attributes, int mask) {
  Context& owner = Context::Of(srq->context);
  const Lock lock = owner.Enter();
  if (!owner.srqs.Has(Srq::Of(srq))) return Report(ENOENT);
  return Report(Srq::Of(srq)->Modify(*attributes, static_cast<unsigned>(mask)));
}

int QuerySrq(ibv_srq* srq, ibv_srq_attr* attributes) {
  Context& owner = Context::Of(srq->context);
  const Lock lock = owner.Enter();
  if (!owner.srqs.Has(Srq::Of(srq))) return Report(ENOENT);
  *attributes = Srq::Of(srq)->attributes();
  return 0;
}

int GetSrqNum(ibv_srq* srq, std::uint32_t* number) {
  if (!Srq::Of(srq)->is_xrc()) return Report(EOPNOTSUPP);
  *number = Srq::Of(srq)->number();
  return 0;
}

int PostSrqRecv(ibv_srq* srq, ibv_recv_wr* list, ibv_recv_wr** bad) {
  const Lock lock = Context::Of(srq->context).EnterKeepingPosts();
  return Report(Srq::Of(srq)->Post(list, bad));
}

int DestroySrq(ibv_srq* srq) {
  Context& owner = Context::Of(srq->context);
  Srq& queue = *Srq::Of(srq);
  Lock lock = owner.Enter();
  if (const int error = owner.srqs.CheckUnused(&queue)) return Report(error);
  queue.LeaveDomain();
  lock.unlock();
  owner.events->Forget(srq);
  lock.lock();
  owner.srqs.Destroy(queue);
  return 0;
}

ibv_xrcd* OpenXrcd(ibv_context* context, ibv_xrcd_init_attr* attributes) {
  Context& owner = Context::Of(context);
  const Lock lock = owner.Enter();
  if (!owner.adapter.present) return Null(EIO);
  if (!owner.adapter.OffersXrc()) return Null(EOPNOTSUPP);
  if (attributes->comp_mask != (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS)) {
    return Null(EINVAL);
  }
  auto domain =
      FindDomain(owner.adapter, attributes->fd, static_cast<unsigned>(attributes->oflags));
  if (!domain) return Null(domain.error().os_error);
  return &owner.xrcds.Make(context, *std::move(domain));
}

int CloseXrcd(ibv_xrcd* xrcd) {
  Context& owner = Context::Of(xrcd->context);
  const Lock lock = owner.Enter();
  return Report(owner.xrcds.DestroyIfUnused(Xrcd::Of(xrcd)));
}

}  // namespace portcap::fabric::verbs
