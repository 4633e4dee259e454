#include "portcap/fabric/verbs/keys.h"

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

// Null unless it allows the access to all of the range.
const Key::Grant* KeyTable::LocalGrant(const Pd& pd, const ibv_sge& range, unsigned access) const {
  const Key* key = Find(pd, range.lkey);
  const bool allows = key != nullptr && std::holds_alternative<Mr*>(key->holder) &&
                      HasAll(key->grant->access, access) &&
                      key->grant->BytesAt(range.addr, range.length);
  return allows ? &*key->grant : nullptr;
}

bool KeyTable::Allows(const Pd& pd, const Sges& sges, unsigned access) const {
  return std::ranges::all_of(sges, [&](const ibv_sge& sge) {
    return sge.length == 0 || LocalGrant(pd, sge, access) != nullptr;
  });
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
    const Key::Grant* grant = LocalGrant(pd, *sge, access);
    if (grant == nullptr) return std::nullopt;
    const Memory piece = *grant->BytesAt(sge->addr + offset, std::min(sge->length - offset, size));
    if (!grant->pages->Allow(piece, access)) return std::nullopt;
    if (access != kLocalRead) engine_.checker().NotePlacement(piece);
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
  if (!HasAll(key->grant->access, access) || !key->grant->pages->Allow(part, access)) {
    return Denial::kAccess;
  }
  if (HasAny(access, kRemoteChanges)) engine_.checker().NotePlacement(part);
  return part;
}

bool KeyTable::Has(std::uint32_t value) const { return by_index_.contains(IndexOf(value)); }

bool KeyTable::IsStale(const Pd& pd, const ibv_sge& range) const {
  const Key* key = Find(pd, range.lkey);
  const std::optional<Memory> bytes =
      key != nullptr ? key->grant->BytesAt(range.addr, range.length) : std::nullopt;
  return bytes && !bytes->empty() && key->grant->pages->WereUnmapped(*bytes);
}

std::uint64_t LengthOf(const Sges& sges) {
  std::uint64_t length = 0;
  for (const ibv_sge& sge : sges) length += sge.length;
  return length;
}

}  // namespace portcap::fabric::verbs
