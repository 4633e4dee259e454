#include "portcap/fabric/verbs/calls.h"
#include "portcap/fabric/verbs/qp_handle.h"

namespace portcap::fabric::verbs {
namespace {

constexpr std::uint16_t kFirstMulticastLid = 0xc000;
constexpr std::uint16_t kPermissiveLid = 0xffff;

bool IsGroup(const Port& port, const Gid& gid, std::uint16_t lid) {
  const bool lid_fits = lid >= kFirstMulticastLid && lid != kPermissiveLid;
  return IpAddress::FromGid(gid).IsMulticast() && (lid_fits || !port.Has(Cap::kTechIb));
}

}  // namespace

int AttachMcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid) {
  QpHandle& handle = QpHandle::Of(qp);
  Context& owner = Context::Of(qp->context);
  Adapter& adapter = owner.adapter;
  const Gid group = FromVerbs(*gid);
  Lock lock = owner.Enter();
  if (!owner.qps.Has(&handle)) return Report(ENOENT);
  if (!adapter.present) return Report(EIO);
  if (adapter.iwarp) return Report(EOPNOTSUPP);
  const Port& port = handle.qp->port();
  if (qp->qp_type != IBV_QPT_UD || !IsGroup(port, group, lid)) return Report(EINVAL);
  const int number = port.number;
  if (!handle.groups.emplace(std::pair(group, lid), number).second) return 0;

  lock.unlock();
  const Result<void> joined = adapter.engine.uplink().JoinGroup(handle.qp->name, number, group);
  if (joined) return 0;
  lock.lock();
  handle.groups.erase({group, lid});
  return Report(joined.error().os_error);
}

int DetachMcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid) {
  QpHandle& handle = QpHandle::Of(qp);
  Context& owner = Context::Of(qp->context);
  Adapter& adapter = owner.adapter;
  const Gid group = FromVerbs(*gid);
  Lock lock = owner.Enter();
  if (!owner.qps.Has(&handle)) return Report(ENOENT);
  if (adapter.iwarp) return Report(EOPNOTSUPP);
  const auto attached = handle.groups.extract({group, lid});
  if (!attached) return Report(EINVAL);
  if (!adapter.present) return 0;

  lock.unlock();
  const Result<void> left =
      adapter.engine.uplink().LeaveGroup(handle.qp->name, attached.mapped(), group);
  return left ? 0 : Report(left.error().os_error);
}

}  // namespace portcap::fabric::verbs
