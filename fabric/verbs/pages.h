#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "portcap/fabric/verbs/objects.h"
#include "portcap/fabric/verbs/unmap_log.h"

namespace portcap::fabric::verbs {

std::size_t PageSize();

// The size of the pages that it touches.
std::uint64_t SizeInPages(Memory memory);

// Asks the kernel whether the pages are mapped, and allow that access.
bool IsUsable(Memory memory, unsigned access);

// The pages under a region. A device pins them. This cannot, so it follows what becomes of them.
class RegisteredPages {
 public:
  // Without a log, it asks the kernel before each touch.
  RegisteredPages(Memory region, const UnmapLog* log)
      : region_(region), log_(log), next_change_(log != nullptr ? log->next() : 0) {}

  // Each takes a piece of the region.
  bool Allow(Memory piece, unsigned access);
  bool WereUnmapped(Memory piece);

 private:
  void CatchUp();

  Memory region_;
  const UnmapLog* log_;
  std::uint64_t next_change_;
  std::vector<UnmapLog::Change> unmapped_;
  bool disturbed_ = false;  // Some may have been unmapped or protected.
  std::int64_t asked_at_ = 0;
};

}  // namespace portcap::fabric::verbs
