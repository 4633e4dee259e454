#include "portcap/fabric/verbs/windows.h"

#include "portcap/fabric/verbs/context.h"

namespace portcap::fabric::verbs {
namespace {

// Null unless the key is there, and is of that kind of object.
template <typename Object>
Object* HolderOf(const Key* key) {
  Object* const* holder = key != nullptr ? std::get_if<Object*>(&key->holder) : nullptr;
  return holder != nullptr ? *holder : nullptr;
}

void Unbind(Mw& window) {
  window.key.grant.reset();
  window.region.reset();
}

bool MayGrant(const Mw& window, const Mr& region, unsigned access) {
  const unsigned known = kRemoteChanges | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_LOCAL_WRITE |
                         (window.type_2 ? unsigned{IBV_ACCESS_ZERO_BASED} : 0);
  const unsigned needed =
      IBV_ACCESS_MW_BIND | (HasAny(access, kRemoteChanges) ? unsigned{IBV_ACCESS_LOCAL_WRITE} : 0);
  return HasAll(known, access) && HasAll(region.key.grant->access, needed);
}

}  // namespace

bool BindWindow(const KeyTable& keys, const Pd& pd, std::uint32_t qp, const SendWqe& work) {
  constexpr std::uint32_t kTagMask = 0xff;
  const transport::WindowBinding& binding = work.binding;
  Mw* window = HolderOf<Mw>(keys.FindByIndex(pd, binding.window_key));
  if (window == nullptr || (window->type_2 && (window->region || binding.length == 0)))
    return false;

  if (binding.length == 0) {
    Unbind(*window);
  } else {
    Mr* region = HolderOf<Mr>(keys.Find(pd, binding.region_key));
    if (region == nullptr || !MayGrant(*window, *region, binding.access)) return false;
    const std::optional<Memory> memory =
        region->key.grant->BytesAt(binding.address, binding.length);
    if (!memory) return false;
    window->key.grant = {*memory,
                         HasAny(binding.access, IBV_ACCESS_ZERO_BASED) ? 0 : binding.address,
                         binding.access, window->type_2 ? std::optional(qp) : std::nullopt,
                         region->key.grant->pages};
    window->region.emplace(region);
  }
  window->key.value = (window->key.value & ~kTagMask) | (work.rkey & kTagMask);
  return true;
}

bool InvalidateWindow(const KeyTable& keys, const Pd& pd, std::uint32_t rkey,
                      std::optional<std::uint32_t> through_qp) {
  Mw* window = HolderOf<Mw>(keys.Find(pd, rkey));
  if (window == nullptr || !window->type_2) return false;
  if (through_qp && window->key.grant->qp != through_qp) return false;
  Unbind(*window);
  return true;
}

ibv_mw* AllocMw(ibv_pd* pd, ibv_mw_type type) {
  Context& owner = Context::Of(pd->context);
  const Lock lock = owner.Enter();
  if (const int error = owner.CheckRoomIn(&Context::mws)) return Null(error);
  if (!owner.pds.Has(Pd::Of(pd))) return Null(ENOENT);
  if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2) return Null(EINVAL);
  return &owner.mws.Make(ibv_mw{pd->context, pd, 0, owner.adapter.NextNumber(), type},
                         owner.adapter.keys);
}

int DeallocMw(ibv_mw* mw) {
  Context& owner = Context::Of(mw->context);
  const Lock lock = owner.Enter();
  return Report(owner.mws.DestroyIfUnused(Mw::Of(mw)));
}

}  // namespace portcap::fabric::verbs
