#include "portcap/fabric/verbs/memory.h"

#include "portcap/fabric/verbs/calls.h"
#include "portcap/fabric/verbs/context.h"

namespace portcap::fabric::verbs {
namespace {

Result<Key::Grant> CheckRegion(void* start, std::size_t length, std::uint64_t iova,
                               unsigned access) {
  constexpr unsigned kUnsupported = IBV_ACCESS_ON_DEMAND | IBV_ACCESS_ZERO_BASED;
  constexpr unsigned kKnown = IBV_ACCESS_LOCAL_WRITE | kRemoteChanges | IBV_ACCESS_REMOTE_READ |
                              IBV_ACCESS_MW_BIND | IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE |
                              kUnsupported;
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  if (length > kMaxRegionSize || !HasAll(kKnown, access)) return Errno(EINVAL);
  if (HasAny(access, kUnsupported)) return Errno(EOPNOTSUPP);
  if (HasAny(access, kRemoteChanges) && !HasAny(access, IBV_ACCESS_LOCAL_WRITE))
    return Errno(EINVAL);
  if (address % PageSize() != iova % PageSize() || address + length < address) return Errno(EINVAL);
  const Memory memory(static_cast<std::byte*>(start), length);
  if (!IsUsable(memory, access)) return Errno(EFAULT);
  return Key::Grant{memory, iova, access};
}

int Reregister(Context& owner, Mr& mr, unsigned flags, ibv_pd* pd, Memory memory, unsigned access) {
  const bool moves = HasAny(flags, IBV_REREG_MR_CHANGE_TRANSLATION);
  if (!owner.adapter.present) return EIO;
  if (!owner.mrs.Has(&mr)) return ENOENT;
  if (flags == 0) return EINVAL;
  if (!HasAny(flags, IBV_REREG_MR_CHANGE_PD)) pd = mr.key.pd->get();
  if (!owner.pds.Has(Pd::Of(pd))) return ENOENT;
  if (mr.users > 0) return EBUSY;

  const Key::Grant& before = *mr.key.grant;
  if (!moves) memory = before.memory;
  const auto grant =
      CheckRegion(memory.data(), memory.size(),
                  moves ? reinterpret_cast<std::uintptr_t>(memory.data()) : before.iova,
                  HasAny(flags, IBV_REREG_MR_CHANGE_ACCESS) ? access : before.access);
  if (!grant) return grant.error().os_error;
  if (const int error = mr.Pin(*grant, moves)) return error;
  mr.key.pd.emplace(Pd::Of(pd));
  mr.pd = pd;
  mr.addr = memory.data();
  mr.length = memory.size();
  return 0;
}

}  // namespace

int Mr::Pin(Key::Grant grant, bool new_pages) {
  if (new_pages) {
    const std::uint64_t locked = engine.locked_memory - pinned() + SizeInPages(grant.memory);
    const std::optional<std::uint64_t> limit = engine.options().memory_lock;
    if (limit && locked > *limit) return *limit == 0 ? EPERM : ENOMEM;
    engine.locked_memory = locked;
    pages.emplace(grant.memory, engine.unmap_log());
  }
  grant.pages = &*pages;
  key.grant = grant;
  return 0;
}

ibv_pd* AllocPd(ibv_context* context) {
  Context& owner = Context::Of(context);
  const Lock lock = owner.Enter();
  if (const int error = owner.CheckRoomIn(&Context::pds)) return Null(error);
  return &owner.pds.Make(ibv_pd{context, owner.adapter.NextNumber()});
}

int DeallocPd(ibv_pd* pd) {
  Context& owner = Context::Of(pd->context);
  const Lock lock = owner.Enter();
  return Report(owner.pds.DestroyIfUnused(Pd::Of(pd)));
}

ibv_mr* RegMr(ibv_pd* pd, void* address, size_t length, int access) {
  return RegMrIova(pd, address, length, reinterpret_cast<std::uintptr_t>(address),
                   static_cast<unsigned>(access));
}

ibv_mr* RegMrIova(ibv_pd* pd, void* address, size_t length, uint64_t iova, unsigned access) {
  const NoCancel no_cancel;
  const Result<Key::Grant> grant = CheckRegion(address, length, iova, access);
  if (!grant) return Null(grant.error().os_error);

  Context& owner = Context::Of(pd->context);
  const Lock lock = owner.EnterKeepingPosts();
  if (const int error = owner.CheckRoomIn(&Context::mrs)) return Null(error);
  if (!owner.pds.Has(Pd::Of(pd))) return Null(ENOENT);
  Mr& mr = owner.mrs.Make(ibv_mr{pd->context, pd, address, length, owner.adapter.NextNumber()},
                          owner.adapter.engine, owner.adapter.keys);
  const int error = mr.Pin(*grant, true);
  if (error == 0) return &mr;
  owner.mrs.Destroy(mr);
  return Null(error);
}

// The region keeps its keys, and is as it was after any failure.
int ReregMr(ibv_mr* mr, int flags, ibv_pd* pd, void* address, size_t length, int access) {
  const auto changes = static_cast<unsigned>(flags);
  const bool moves = HasAny(changes, IBV_REREG_MR_CHANGE_TRANSLATION);
  if (!HasAll(IBV_REREG_MR_FLAGS_SUPPORTED, changes) ||
      (moves && (address == nullptr || length == 0 || length > kMaxRegionSize)) ||
      (access != 0 && !HasAny(changes, IBV_REREG_MR_CHANGE_ACCESS))) {
    Report(EINVAL);
    return IBV_REREG_MR_ERR_INPUT;
  }
  Context& owner = Context::Of(mr->context);
  const Lock lock = owner.Enter();
  const Memory memory = moves ? Memory(static_cast<std::byte*>(address), length) : Memory();
  const int error =
      Reregister(owner, *Mr::Of(mr), changes, pd, memory, static_cast<unsigned>(access));
  return Report(error) == 0 ? 0 : IBV_REREG_MR_ERR_CMD;
}

int DeregMr(ibv_mr* mr) {
  Context& owner = Context::Of(mr->context);
  const Lock lock = owner.EnterKeepingPosts();
  return Report(owner.mrs.DestroyIfUnused(Mr::Of(mr)));
}

}  // namespace portcap::fabric::verbs
