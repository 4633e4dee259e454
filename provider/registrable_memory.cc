#include "portcap/provider/registrable_memory.h"

#include <infiniband/verbs.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <new>

namespace portcap {

std::size_t PageSize() {
  static const auto size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

bool ForkNeedsProtection() {
  static const bool needed = ibv_is_fork_initialized() != IBV_FORK_UNNEEDED;
  return needed;
}

std::shared_ptr<std::byte> AllocateRegistrable(std::size_t size) {
  if (size == 0) return nullptr;
  if (size > PTRDIFF_MAX) throw std::bad_alloc();
  const std::size_t alignment = size >= PageSize() || ForkNeedsProtection() ? PageSize() : 1;
  const std::size_t whole = (size + alignment - 1) / alignment * alignment;
  std::size_t room = whole + alignment - 1;
  // calloc leaves the pages of a large block untouched until they are used.
  void* start = std::calloc(room, 1);
  if (start == nullptr) throw std::bad_alloc();
  const std::shared_ptr<void> block(start, std::free);
  return {block, static_cast<std::byte*>(std::align(alignment, whole, start, room))};
}

}  // namespace portcap
