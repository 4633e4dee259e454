#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "portcap/base/bytes.h"
#include "portcap/fabric/verbs/objects.h"

namespace portcap::fabric::verbs {

using Memory = std::span<std::byte>;
using Sges = std::vector<ibv_sge>;

inline constexpr unsigned kLocalRead = 0;  // Every region allows it, so it has no flag.

struct Mr : ibv_mr {
  std::uint64_t iova = 0;  // The address by which work requests know its first byte.
  unsigned access = 0;
};

// A protection domain: the only way from a key to the program's memory.
struct Pd : ibv_pd, NonCopyable {
  explicit Pd(const ibv_pd& fields) : ibv_pd(fields) {}

  static Pd* Of(ibv_pd* pd) { return static_cast<Pd*>(pd); }

  // Part of `range`. Empty unless the key allows `access` to the whole range, and the part is still
  // mapped. A range of no bytes needs no key.
  std::optional<Memory> Reach(const ibv_sge& range, unsigned access, std::size_t offset,
                              std::size_t size) const;

  // Whether the keys allow `access` to all of these.
  bool Allows(const Sges& sges, unsigned access) const;

  // These start `offset` bytes into the list. False if it is too short or cannot be reached.
  bool Gather(const Sges& sges, std::size_t offset, Memory out) const;
  bool Scatter(const Sges& sges, std::size_t offset, ByteView bytes) const;

  std::unordered_map<std::uint32_t, Mr> regions;  // By key.
  int users = 0;                                  // Not counting those.
};

std::uint64_t LengthOf(const Sges& sges);

// Whoever sees the last byte arrive sees all the others, as programs that poll on it expect.
void Deposit(ByteView bytes, Memory to);

}  // namespace portcap::fabric::verbs
