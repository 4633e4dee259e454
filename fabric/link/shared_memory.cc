#include "portcap/fabric/link/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <utility>

namespace portcap::fabric::link {
namespace {

#ifdef __SANITIZE_THREAD__
constexpr bool kThreadSanitizer = true;
#else
constexpr bool kThreadSanitizer = false;
#endif

// ThreadSanitizer knows memory by its address. So that it can see how the rings order accesses, the
// members within one process use the same mapping there.
class Mappings {
 public:
  void* Map(const Fd& file, std::size_t size) {
    const auto map = [&] { return mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0); };
    struct stat status{};
    if (!kThreadSanitizer || fstat(file.get(), &status) != 0) return map();
    const std::scoped_lock lock(mutex_);
    for (const auto& [start, inode] : in_use_) {
      if (inode == status.st_ino) return in_use_.emplace(start, inode)->first;
    }
    void* start = map();
    if (start != MAP_FAILED) in_use_.emplace(start, status.st_ino);
    return start;
  }

  void Unmap(void* start, std::size_t size) {
    if (kThreadSanitizer) {
      const std::scoped_lock lock(mutex_);
      if (const auto use = in_use_.find(start); use != in_use_.end()) in_use_.erase(use);
      if (in_use_.contains(start)) return;
    }
    munmap(start, size);
  }

  static Mappings& OfProcess() {
    static auto* const mappings = new Mappings;  // Threads may outlive static objects.
    return *mappings;
  }

 private:
  std::mutex mutex_;
  std::multimap<void*, ino_t> in_use_;
};

template <typename Part>
bool MakeWritable(Part& part) {
  static_assert(sizeof part % kLargestPage == 0);
  return mprotect(&part, sizeof part, PROT_READ | PROT_WRITE) == 0;
}

}  // namespace

void Segment::PerReceiver::Reset() {
  static_assert(offsetof(Segment, receivers) % kLargestPage == 0);
  ring.produced = 0;  // Pages that the program has locked are not removed.
  ring.consumed = 0;
  madvise(this, sizeof *this, MADV_REMOVE);
}

std::unique_ptr<SharedMemory> SharedMemory::Create() {
  // Going past this limit would raise SIGXFSZ.
  rlimit largest_file{};
  if (getrlimit(RLIMIT_FSIZE, &largest_file) != 0 ||
      largest_file.rlim_cur < OffsetOf(kMaxMembers)) {
    return nullptr;
  }
  Fd file(memfd_create("portcap-rings", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ftruncate(file.get(), OffsetOf(kMaxMembers)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return nullptr;
  }
  std::unique_ptr<SharedMemory> memory = MapWithDoorbells(file);
  if (!memory || !MakeWritable(memory->header_->controls)) return nullptr;
  memory->file_ = std::move(file);
  return memory;
}

std::unique_ptr<SharedMemory> SharedMemory::Map(const Fd& file, MemberId own) {
  std::unique_ptr<SharedMemory> memory = own < kMaxMembers ? MapWithDoorbells(file) : nullptr;
  return memory && MakeWritable(memory->segment(own)) ? std::move(memory) : nullptr;
}

std::unique_ptr<SharedMemory> SharedMemory::MapWithDoorbells(const Fd& file) {
  if (!std::in_range<std::size_t>(OffsetOf(kMaxMembers))) return nullptr;
  void* start = Mappings::OfProcess().Map(file, OffsetOf(kMaxMembers));
  if (start == MAP_FAILED) return nullptr;
  madvise(start, OffsetOf(kMaxMembers), MADV_DONTDUMP);
  std::unique_ptr<SharedMemory> memory(new SharedMemory(static_cast<Header*>(start)));
  return MakeWritable(memory->header_->doorbells) ? std::move(memory) : nullptr;
}

SharedMemory::~SharedMemory() { Mappings::OfProcess().Unmap(header_, OffsetOf(kMaxMembers)); }

bool SharedMemory::Clear(MemberId member) const {
  doorbell(member).Reset();
  return fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                   static_cast<off_t>(OffsetOf(member)), sizeof(Segment)) == 0;
}

}  // namespace portcap::fabric::link
