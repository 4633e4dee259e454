// libc's calls that take pages away from a program, or lock them.

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>

#include "portcap/fabric/preload/process.h"
#include "portcap/fabric/preload/symbols.h"

extern "C" void __libc_free(void* block);

namespace portcap::fabric::preload {
namespace {

using verbs::UnmapLog;

// Logs one call that may change the pages of a range, if the process has anything registered.
class LoggedCall {
 public:
  LoggedCall(const void* start, std::size_t size)
      : log_(UnmapLogIfAttached()),
        number_(log_ != nullptr ? log_->Start() : 0),
        start_(reinterpret_cast<std::uintptr_t>(start)),
        end_(start_ + size) {}
  LoggedCall(const LoggedCall&) = delete;
  LoggedCall& operator=(const LoggedCall&) = delete;
  ~LoggedCall() {
    if (log_ != nullptr) log_->Finish(number_, change_);
  }

  void Unmapped(std::size_t but_for_first = 0) {
    change_ = {start_ + but_for_first, PageEnd(), true};
  }
  void Protected() { change_ = {start_, PageEnd(), false}; }

  // For a block of the heap, whose last page may hold another.
  void UnmappedIfGone() {
    const int os_error = errno;
    unsigned char resident = 0;
    const std::uintptr_t page = (start_ + Page() - 1) / Page() * Page();
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (mincore(reinterpret_cast<void*>(page), 1, &resident) != 0 && errno == ENOMEM) {
      change_ = {page, end_, true};
    }
    errno = os_error;
  }

 private:
  static std::size_t Page() { return static_cast<std::size_t>(getpagesize()); }
  std::uintptr_t PageEnd() const { return (end_ + Page() - 1) / Page() * Page(); }

  UnmapLog* const log_;
  const std::uint64_t number_;
  const std::uintptr_t start_;
  const std::uintptr_t end_;
  UnmapLog::Change change_;
};

// glibc gives a large block a mapping of its own, and unmaps that by a call which cannot be
// replaced. Other allocators call munmap. Zero for any other block.
std::size_t SizeIfLarge(void* block) {
  constexpr std::size_t kLarge = 64 << 10;
  if (UnmapLogIfAttached() == nullptr || PORTCAP_REAL(free) != __libc_free) return 0;
  const std::size_t size = PORTCAP_REAL(malloc_usable_size)(block);
  return size >= kLarge ? size : 0;
}

template <typename Offset>
void* Map(auto real, void* start, std::size_t size, int protection, int flags, int fd,
          Offset offset) {
  if ((flags & MAP_FIXED) == 0) return real(start, size, protection, flags, fd, offset);
  LoggedCall call(start, size);
  void* mapped = real(start, size, protection, flags, fd, offset);
  if (mapped != MAP_FAILED) call.Unmapped();
  return mapped;
}

// Empty for any other limit, and once the run has ended.
std::optional<rlim64_t> SimulatedLimit(int resource) {
  if (resource != RLIMIT_MEMLOCK) return std::nullopt;
  if (HostNames() == nullptr) return std::nullopt;
  return MemoryLockOf(HostName()).value_or(RLIM64_INFINITY);
}

template <typename Limit>
int GetLimit(auto real, auto resource, Limit* limit) {
  const int result = real(resource, limit);
  const std::optional<rlim64_t> simulated = result == 0 ? SimulatedLimit(resource) : std::nullopt;
  if (simulated)
    limit->rlim_cur = limit->rlim_max = static_cast<decltype(limit->rlim_cur)>(*simulated);
  return result;
}

// A program may raise its limit to what it was told that it has.
int SetLimit(auto real, auto resource, const auto* limit) {
  const int result = real(resource, limit);
  if (result == 0 || errno != EPERM) return result;
  const std::optional<rlim64_t> simulated = SimulatedLimit(resource);
  return simulated && limit->rlim_max <= *simulated ? 0 : FailWith(EPERM);
}

}  // namespace
}  // namespace portcap::fabric::preload

using namespace portcap::fabric::preload;

extern "C" {

int munmap(void* addr, size_t len) noexcept {
  LoggedCall call(addr, len);
  const int result = PORTCAP_REAL(munmap)(addr, len);
  if (result == 0) call.Unmapped();
  return result;
}

void* mmap(void* addr, size_t len, int prot, int flags, int fd, off_t offset) noexcept {
  return Map(PORTCAP_REAL(mmap), addr, len, prot, flags, fd, offset);
}

void* mmap64(void* addr, size_t len, int prot, int flags, int fd, off64_t offset) noexcept {
  return Map(PORTCAP_REAL(mmap64), addr, len, prot, flags, fd, offset);
}

void* mremap(void* addr, size_t old_len, size_t new_len, int flags, ...) noexcept {
  void* wanted = (flags & ~MREMAP_MAYMOVE) != 0 ? PORTCAP_ARGUMENT_AFTER(flags, void*) : nullptr;
  LoggedCall call(addr, old_len);
  void* moved = PORTCAP_REAL(mremap)(addr, old_len, new_len, flags, wanted);
  if (moved != MAP_FAILED && moved != addr) call.Unmapped();
  if (moved == addr && new_len < old_len) call.Unmapped(new_len);
  return moved;
}

int mprotect(void* addr, size_t len, int prot) noexcept {
  LoggedCall call(addr, len);
  call.Protected();
  return PORTCAP_REAL(mprotect)(addr, len, prot);
}

void free(void* ptr) noexcept {
  const std::size_t size = SizeIfLarge(ptr);
  if (size == 0) return PORTCAP_REAL(free)(ptr);
  LoggedCall call(ptr, size);
  PORTCAP_REAL(free)(ptr);
  call.UnmappedIfGone();
}

void* realloc(void* ptr, size_t size) noexcept {
  const std::size_t old_size = SizeIfLarge(ptr);
  if (old_size == 0) return PORTCAP_REAL(realloc)(ptr, size);
  LoggedCall call(ptr, old_size);
  void* moved = PORTCAP_REAL(realloc)(ptr, size);
  if (moved != ptr) call.UnmappedIfGone();
  return moved;
}

// NOLINTBEGIN(bugprone-exception-escape): libc says noexcept, and only a misread Result throws.
// It must not fill the memory that the fabric's processes might come to share, nor fail for the
// size of that.
int mlockall(int flags) noexcept {
  const int result = PORTCAP_REAL(mlockall)(flags | MCL_ONFAULT);
  if (result == 0 || errno != ENOMEM) return result;
  return SimulatedLimit(RLIMIT_MEMLOCK) == RLIM64_INFINITY ? 0 : FailWith(ENOMEM);
}

int getrlimit(__rlimit_resource_t resource, rlimit* rlimits) noexcept {
  return GetLimit(PORTCAP_REAL(getrlimit), resource, rlimits);
}

int getrlimit64(__rlimit_resource_t resource, rlimit64* rlimits) noexcept {
  return GetLimit(PORTCAP_REAL(getrlimit64), resource, rlimits);
}

int setrlimit(__rlimit_resource_t resource, const rlimit* rlimits) noexcept {
  return SetLimit(PORTCAP_REAL(setrlimit), resource, rlimits);
}

int setrlimit64(__rlimit_resource_t resource, const rlimit64* rlimits) noexcept {
  return SetLimit(PORTCAP_REAL(setrlimit64), resource, rlimits);
}
// NOLINTEND(bugprone-exception-escape)

}  // extern "C"
