// Enhanced connection establishment, on devices that imitate a driver with it.

#include "portcap/fabric/verbs/calls.h"
#include "portcap/fabric/verbs/context.h"
#include "portcap/fabric/verbs/qp_handle.h"

namespace portcap::fabric::verbs {
namespace {

constexpr std::uint32_t kVendor = 0x0002c9;  // Mellanox's OUI.

template <typename Action>
int WithEce(ibv_qp* handle, Action action) {
  Context& owner = Context::Of(handle->context);
  const Lock lock = owner.Enter();
  if (!owner.qps.Has(&QpHandle::Of(handle))) return Report(ENOENT);
  Qp& qp = *QpHandle::Of(handle).qp;
  return Report(qp.adapter.traits.has_ece ? action(qp) : EOPNOTSUPP);
}

}  // namespace

int QueryEce(ibv_qp* qp, ibv_ece* ece) {
  return WithEce(qp, [&](const Qp& own) {
    *ece = {.vendor_id = kVendor, .options = own.ece_options};
    return 0;
  });
}

int SetEce(ibv_qp* qp, ibv_ece* ece) {
  return WithEce(qp, [&](Qp& own) {
    if (ece->vendor_id != kVendor || ece->comp_mask != 0) return EINVAL;
    own.wanted_ece_options = ece->options;
    return 0;
  });
}

}  // namespace portcap::fabric::verbs
