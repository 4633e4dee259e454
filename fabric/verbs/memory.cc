#include "portcap/fabric/verbs/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "portcap/fabric/verbs/calls.h"
#include "portcap/fabric/verbs/context.h"

namespace portcap::fabric::verbs {
namespace {

constexpr unsigned kRemoteChanges = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
constexpr unsigned kChanges = IBV_ACCESS_LOCAL_WRITE | kRemoteChanges;

std::size_t PageOffset(std::uint64_t address) {
  static const auto page_size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return address % page_size;
}

// A device pins what it registers. This cannot, so it asks before each touch. Kernels before 5.14
// can tell only whether pages are mapped, and not whether they are protected.
bool IsUsable(Memory memory, unsigned access) {
  static const bool can_populate = madvise(nullptr, 0, MADV_POPULATE_READ) == 0;
  if (memory.empty()) return true;
  const std::size_t lead = PageOffset(reinterpret_cast<std::uintptr_t>(memory.data()));
  std::byte* const start = memory.data() - lead;
  const std::size_t size = lead + memory.size();
  if (!can_populate) return msync(start, size, MS_ASYNC) == 0;
  const int advice = HasAny(access, kChanges) ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
  return madvise(start, size, advice) == 0;
}

std::optional<Memory> Translate(const Pd& pd, const ibv_sge& range, unsigned access) {
  if (range.length == 0) return Memory();
  const auto found = pd.regions.find(range.lkey);
  if (found == pd.regions.end()) return std::nullopt;
  const Mr& mr = found->second;
  const std::uint64_t start = range.addr - mr.iova;
  const bool inside =
      range.addr >= mr.iova && start <= mr.length && range.length <= mr.length - start;
  if (!inside || !HasAll(mr.access, access)) return std::nullopt;
  return Memory(static_cast<std::byte*>(mr.addr) + start, range.length);
}

// Visits the pieces that hold `size` bytes from `offset` on, each with the count of bytes before
// it.
template <typename Visit>
bool Walk(const Pd& pd, const Sges& sges, unsigned access, std::size_t offset, std::size_t size,
          Visit visit) {
  std::size_t done = 0;
  for (const ibv_sge& sge : sges) {
    if (done == size) break;
    if (offset >= sge.length) {
      offset -= sge.length;
      continue;
    }
    const auto piece = pd.Reach(sge, access, offset, std::min(sge.length - offset, size - done));
    if (!piece) return false;
    visit(*piece, done);
    done += piece->size();
    offset = 0;
  }
  return done == size;
}

int CheckRegion(Memory memory, std::uint64_t iova, unsigned access) {
  constexpr unsigned kUnsupported = IBV_ACCESS_ON_DEMAND | IBV_ACCESS_ZERO_BASED;
  constexpr unsigned kKnown = kChanges | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_MW_BIND |
                              IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE | kUnsupported;
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  if (!HasAll(kKnown, access)) return EINVAL;
  if (HasAny(access, kUnsupported)) return EOPNOTSUPP;
  if (HasAny(access, kRemoteChanges) && !HasAny(access, IBV_ACCESS_LOCAL_WRITE)) return EINVAL;
  if (PageOffset(address) != PageOffset(iova) || address + memory.size() < address) return EINVAL;
  return IsUsable(memory, access) ? 0 : EFAULT;
}

// Keys are far apart and differ between devices, so that a wrong one seldom works by luck.
std::uint32_t NewKey(Adapter& adapter, const Pd& pd) {
  constexpr std::uint32_t kScramble = 0x9e3779b1;
  const auto salt = static_cast<std::uint32_t>(adapter.identity.node_guid.value_or(Guid{}).value);
  std::uint32_t key = 0;
  while (key == 0 || pd.regions.contains(key)) {
    key = ((salt * kScramble) + adapter.NextNumber()) * kScramble;
  }
  return key;
}

}  // namespace

std::optional<Memory> Pd::Reach(const ibv_sge& range, unsigned access, std::size_t offset,
                                std::size_t size) const {
  const auto whole = Translate(*this, range, access);
  if (!whole) return std::nullopt;
  const Memory part = whole->subspan(offset, size);
  return IsUsable(part, access) ? std::optional(part) : std::nullopt;
}

bool Pd::Allows(const Sges& sges, unsigned access) const {
  return std::ranges::all_of(
      sges, [&](const ibv_sge& sge) { return Translate(*this, sge, access).has_value(); });
}

bool Pd::Gather(const Sges& sges, std::size_t offset, Memory out) const {
  return Walk(*this, sges, kLocalRead, offset, out.size(), [&](Memory piece, std::size_t done) {
    std::ranges::copy(piece, out.subspan(done).begin());
  });
}

bool Pd::Scatter(const Sges& sges, std::size_t offset, ByteView bytes) const {
  return Walk(
      *this, sges, IBV_ACCESS_LOCAL_WRITE, offset, bytes.size(),
      [&](Memory piece, std::size_t done) { Deposit(bytes.subspan(done, piece.size()), piece); });
}

std::uint64_t LengthOf(const Sges& sges) {
  std::uint64_t length = 0;
  for (const ibv_sge& sge : sges) length += sge.length;
  return length;
}

void Deposit(ByteView bytes, Memory to) {
  if (bytes.empty()) return;
  std::memcpy(to.data(), bytes.data(), bytes.size() - 1);
  std::atomic_ref(to.back()).store(bytes.back(), std::memory_order_release);
}

ibv_pd* AllocPd(ibv_context* context) {
  Context& owner = Context::Of(context);
  const Lock lock = owner.Enter();
  if (!owner.adapter.present) return Null(EIO);
  return &owner.pds.Make(ibv_pd{context, owner.adapter.NextNumber()});
}

int DeallocPd(ibv_pd* pd) {
  Context& owner = Context::Of(pd->context);
  const Lock lock = owner.Enter();
  return Report(Pd::Of(pd)->regions.empty() ? owner.pds.DestroyIfUnused(*Pd::Of(pd)) : EBUSY);
}

ibv_mr* RegMr(ibv_pd* pd, void* address, size_t length, int access) {
  return RegMrIova(pd, address, length, reinterpret_cast<std::uintptr_t>(address),
                   static_cast<unsigned>(access));
}

ibv_mr* RegMrIova(ibv_pd* pd, void* address, size_t length, uint64_t iova, unsigned access) {
  const NoCancel no_cancel;
  if (length > PTRDIFF_MAX) return Null(EINVAL);
  const Memory memory(static_cast<std::byte*>(address), length);
  if (const int error = CheckRegion(memory, iova, access)) return Null(error);

  Context& owner = Context::Of(pd->context);
  const Lock lock = owner.Enter();
  if (!owner.adapter.present) return Null(EIO);
  const std::uint32_t key = NewKey(owner.adapter, *Pd::Of(pd));
  const ibv_mr fields{pd->context, pd, address, length, owner.adapter.last_number, key, key};
  return &(Pd::Of(pd)->regions[key] = {fields, iova, access});
}

int DeregMr(ibv_mr* mr) {
  const Lock lock = Context::Of(mr->context).Enter();
  const std::uint32_t key = mr->lkey;
  return Report(Pd::Of(mr->pd)->regions.erase(key) == 1 ? 0 : EINVAL);
}

}  // namespace portcap::fabric::verbs
