#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <variant>

#include "portcap/fabric/verbs/engine.h"
#include "portcap/fabric/verbs/objects.h"
#include "portcap/fabric/verbs/pages.h"

// The only way from a key to the program's memory.
namespace portcap::fabric::verbs {

class KeyTable;
struct Mr;
struct Mw;

struct Pd : ibv_pd, NonCopyable {
  explicit Pd(const ibv_pd& fields) : ibv_pd(fields) {}

  static Pd* Of(ibv_pd* pd) { return static_cast<Pd*>(pd); }

  int users = 0;
};

// The key of a region or a window, and what it opens. Its top 24 bits never change. The low 8 are
// a tag, which a window's owner changes at each bind.
struct Key : NonCopyable {
  using Holder = std::variant<Mr*, Mw*>;

  Key(KeyTable& table, Holder holder, Pd& pd);
  ~Key();

  KeyTable& table;
  const Holder holder;
  std::optional<Use<Pd>> pd;  // Never empty.
  std::uint32_t value;

  struct Grant {
    Memory memory;
    std::uint64_t iova = 0;  // The address by which requests know its first byte.
    unsigned access = 0;
    std::optional<std::uint32_t> qp;   // A window of type 2 serves only the QP that bound it.
    RegisteredPages* pages = nullptr;  // The region's.

    // Empty unless they all lie inside.
    std::optional<Memory> BytesAt(std::uint64_t address, std::uint64_t length) const;
  };
  std::optional<Grant> grant;  // Empty for a window that is not bound.
};

// One device's keys. They are random, so that a wrong one seldom works by luck or by guessing.
class KeyTable : NonCopyable {
 public:
  explicit KeyTable(Engine& engine) : engine_(engine) {}

  // The one with the same top bits, whatever its tag. Null if that PD has none.
  Key* FindByIndex(const Pd& pd, std::uint32_t value) const;
  Key* Find(const Pd& pd, std::uint32_t value) const;

  // For the program's own requests, which can use only regions. Open starts `offset` bytes into the
  // list, and is empty if the list is too short or cannot be reached.
  bool Allows(const Pd& pd, const Sges& sges, unsigned access) const;
  std::optional<MemoryCursor> Open(const Pd& pd, const Sges& sges, unsigned access,
                                   std::size_t offset, std::size_t size) const;

  // For a request that has come to that QP. As QpContext::OpenRemote.
  std::variant<Memory, Denial> OpenRemote(const Pd& pd, std::uint32_t qp, const ibv_sge& range,
                                          unsigned access, std::size_t offset,
                                          std::size_t size) const;

  bool Has(std::uint32_t value) const;  // In any PD.

  // Whether the key covers the range, but the program has unmapped some of that.
  bool IsStale(const Pd& pd, const ibv_sge& range) const;

 private:
  friend struct Key;

  std::uint32_t Add(Key& key);
  const Key::Grant* LocalGrant(const Pd& pd, const ibv_sge& range, unsigned access) const;

  Engine& engine_;
  std::unordered_map<std::uint32_t, Key*> by_index_;
};

std::uint64_t LengthOf(const Sges& sges);

}  // namespace portcap::fabric::verbs
