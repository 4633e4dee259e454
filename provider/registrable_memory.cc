#include "portcap/provider/registrable_memory.h"

#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <new>

namespace portcap {
namespace {

// glibc maps blocks of this size too, but only until one is freed. It then serves them from the
// heap, where their pages stay resident for good.
constexpr std::size_t kSmallestMapping = std::size_t{128} << 10;

std::shared_ptr<std::byte> MapPages(std::size_t size) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<std::byte*>(start), [size](std::byte* pages) { munmap(pages, size); }};
}

}  // namespace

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
  if (size >= kSmallestMapping) return MapPages(size);
  const std::size_t alignment = size >= PageSize() || ForkNeedsProtection() ? PageSize() : 1;
  const std::size_t whole = (size + alignment - 1) / alignment * alignment;
  std::size_t room = whole + alignment - 1;
  void* start = std::calloc(room, 1);
  if (start == nullptr) throw std::bad_alloc();
  const std::shared_ptr<void> block(start, std::free);
  return {block, static_cast<std::byte*>(std::align(alignment, whole, start, room))};
}

}  // namespace portcap
