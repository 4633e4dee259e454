#include "portcap/fabric/hub/pool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

namespace portcap::fabric::hub {
namespace {

constexpr std::size_t kShelfSize = Pool::kSlotsOnShelf * Pool::kSlotSize;
constexpr std::size_t kSize = Pool::kShelves * kShelfSize;  // Only what is touched takes memory.
static_assert(kShelfSize % (64 << 10) == 0, "a shelf must be whole pages, whatever their size");

}  // namespace

std::shared_ptr<Pool> Pool::Create() {
  // Going past this limit would raise SIGXFSZ.
  rlimit largest_file{};
  if (getrlimit(RLIMIT_FSIZE, &largest_file) != 0 || largest_file.rlim_cur < kSize) return nullptr;

  Fd file(memfd_create("portcap-sim", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ftruncate(file.get(), kSize) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return nullptr;
  }
  std::shared_ptr<Pool> pool = Map(file);
  if (!pool || mprotect(pool->start_, kSize, PROT_READ | PROT_WRITE) != 0) return nullptr;
  pool->file_ = std::move(file);
  return pool;
}

std::shared_ptr<Pool> Pool::Map(const Fd& file) {
  void* start = mmap(nullptr, kSize, PROT_READ, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) return nullptr;
  madvise(start, kSize, MADV_DONTDUMP);
  return std::shared_ptr<Pool>(new Pool(static_cast<std::byte*>(start)));
}

Pool::~Pool() { munmap(start_, kSize); }

std::optional<std::uint32_t> Pool::AssignShelf(std::weak_ptr<const void> holder) {
  for (std::uint32_t shelf = 0; shelf < kShelves; ++shelf) {
    if (!holders_[shelf].expired()) continue;
    holders_[shelf] = std::move(holder);
    return shelf;
  }
  return std::nullopt;
}

// A forked child does not get it, since the shelf may have passed to another by the time it writes.
bool Pool::MakeWritable(std::uint32_t shelf) const {
  if (shelf >= kShelves) return false;
  std::byte* start = AddressOf(shelf * kSlotsOnShelf);
  return madvise(start, kShelfSize, MADV_DONTFORK) == 0 &&
         mprotect(start, kShelfSize, PROT_READ | PROT_WRITE) == 0;
}

std::optional<std::uint32_t> Pool::SlotAt(const std::byte* address) const {
  const std::uintptr_t offset =
      reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(start_);
  if (offset >= kSize) return std::nullopt;
  return static_cast<std::uint32_t>(offset / kSlotSize);
}

}  // namespace portcap::fabric::hub
