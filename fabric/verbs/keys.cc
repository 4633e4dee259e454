#include "portcap/fabric/verbs/keys.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace portcap::fabric::verbs {
namespace {

constexpr std::uint32_t IndexOf(std::uint32_t key) { return key >> 8; }

}  // namespace

Key::Key(KeyTable& table, Holder holder, Pd& pd)
    : table(table), holder(holder), pd(std::in_place, &pd), value(table.Add(*this)) {}

Key::~Key() { table.by_index_.erase(IndexOf(value)); }

std::optional<Memory> Key::Grant::BytesAt(std::uint64_t address, std::uint64_t length) const {
  const std::uint64_t start = address - iova;
  if (address < iova || start > memory.size() || length > memory.size() - start)
    return std::nullopt;
  return memory.subspan(start, length);
}

// The limits on regions and windows leave most indexes free.
std::uint32_t KeyTable::Add(Key& key) {
  std::uint32_t value = 0;
  while (IndexOf(value) == 0 || !by_index_.emplace(IndexOf(value), &key).second) {
    value = engine_.Random();
  }
  return value;
}

Key* KeyTable::FindByIndex(const Pd& pd, std::uint32_t value) const {
  const auto found = by_index_.find(IndexOf(value));
  return found != by_index_.end() && found->second->pd->get() == &pd ? found->second : nullptr;
}

Key* KeyTable::Find(const Pd& pd, std::uint32_t value) const {
  Key* key = FindByIndex(pd, value);
  return key != nullptr && key->value == value && key->grant ? key : nullptr;
}

std::optional<Memory> KeyTable::Translate(const Pd& pd, const ibv_sge& range,
                                          unsigned access) const {
  if (range.length == 0) return Memory();
  const Key* key = Find(pd, range.lkey);
  if (key == nullptr || !std::holds_alternative<Mr*>(key->holder) ||
      !HasAll(key->grant->access, access)) {
    return std::nullopt;
  }
  return key->grant->BytesAt(range.addr, range.length);
}

bool KeyTable::Allows(const Pd& pd, const Sges& sges, unsigned access) const {
  return std::ranges::all_of(
      sges, [&](const ibv_sge& sge) { return Translate(pd, sge, access).has_value(); });
}

std::optional<MemoryCursor> KeyTable::Open(const Pd& pd, const Sges& sges, unsigned access,
                                           std::size_t offset, std::size_t size) const {
  std::optional<MemoryCursor> cursor(std::in_place);
  for (auto sge = sges.begin(); size > 0; ++sge) {
    if (sge == sges.end()) return std::nullopt;
    if (offset >= sge->length) {
      offset -= sge->length;
      continue;
    }
    const std::optional<Memory> whole = Translate(pd, *sge, access);
    if (!whole) return std::nullopt;
    const Memory piece = whole->subspan(offset, std::min(sge->length - offset, size));
    if (!IsUsable(piece, access)) return std::nullopt;
    cursor->Append(piece);
    size -= piece.size();
    offset = 0;
  }
  return cursor;
}

std::variant<Memory, Denial> KeyTable::OpenRemote(const Pd& pd, std::uint32_t qp,
                                                  const ibv_sge& range, unsigned access,
                                                  std::size_t offset, std::size_t size) const {
  const Key* key = Find(pd, range.lkey);
  if (key == nullptr || key->grant->qp.value_or(qp) != qp) return Denial::kKey;
  const std::optional<Memory> whole = key->grant->BytesAt(range.addr, range.length);
  if (!whole) return Denial::kBounds;
  const Memory part = whole->subspan(offset, size);
  if (!HasAll(key->grant->access, access) || !IsUsable(part, access)) return Denial::kAccess;
  return part;
}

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
  const int advice = HasAny(access, IBV_ACCESS_LOCAL_WRITE | kRemoteChanges) ? MADV_POPULATE_WRITE
                                                                             : MADV_POPULATE_READ;
  return madvise(start, size, advice) == 0;
}

std::uint64_t LengthOf(const Sges& sges) {
  std::uint64_t length = 0;
  for (const ibv_sge& sge : sges) length += sge.length;
  return length;
}

}  // namespace portcap::fabric::verbs
