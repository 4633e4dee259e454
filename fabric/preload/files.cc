// libc's file calls. They answer for a few paths, and pass all else straight on.

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include <span>

#include "portcap/fabric/preload/cm_file.h"
#include "portcap/fabric/preload/host_paths.h"
#include "portcap/fabric/preload/process.h"
#include "portcap/fabric/preload/symbols.h"

namespace portcap::fabric::preload {
namespace {

bool TakesMode(int flags) { return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE; }

// librdmacm insists on a character device.
template <typename Status>
int ShowAsDevice(int result, int fd, Status* status) {
  if (result != 0 || CmFile::At(fd) == nullptr) return result;
  status->st_mode = S_IFCHR | DEFFILEMODE;
  status->st_rdev = makedev(host::kCmMajor, host::kCmMinor);
  return 0;
}

int Copied(int fd, int copy) { return copy < 0 ? copy : CmFile::Record(copy, CmFile::At(fd)); }

int Controlled(int fd, int command, int result) {
  return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? Copied(fd, result) : result;
}

// As the kernel does: one command for each element, up to the first that fails.
ssize_t WriteEach(CmFile& file, int fd, std::span<const iovec> commands) {
  ssize_t total = 0;
  for (const auto& [data, size] : commands) {
    const ssize_t written = size == 0 ? 0 : file.Write(fd, data, size);
    if (written < 0) return total > 0 ? total : written;
    total += written;
  }
  return total;
}

}  // namespace
}  // namespace portcap::fabric::preload

using namespace portcap::fabric::preload;

extern "C" {

int open(const char* file, int oflag, ...) {
  const HostPath path(file);
  if (path.is_cm()) return CmFile::Open(oflag);
  const mode_t mode = TakesMode(oflag) ? PORTCAP_ARGUMENT_AFTER(oflag, mode_t) : 0;
  return PORTCAP_REAL(open)(path.get(), oflag, mode);
}

int open64(const char* file, int oflag, ...) {
  const HostPath path(file);
  if (path.is_cm()) return CmFile::Open(oflag);
  const mode_t mode = TakesMode(oflag) ? PORTCAP_ARGUMENT_AFTER(oflag, mode_t) : 0;
  return PORTCAP_REAL(open64)(path.get(), oflag, mode);
}

int openat(int fd, const char* file, int oflag, ...) {
  const HostPath path(file);
  if (path.is_cm()) return CmFile::Open(oflag);
  const mode_t mode = TakesMode(oflag) ? PORTCAP_ARGUMENT_AFTER(oflag, mode_t) : 0;
  return PORTCAP_REAL(openat)(fd, path.get(), oflag, mode);
}

int openat64(int fd, const char* file, int oflag, ...) {
  const HostPath path(file);
  if (path.is_cm()) return CmFile::Open(oflag);
  const mode_t mode = TakesMode(oflag) ? PORTCAP_ARGUMENT_AFTER(oflag, mode_t) : 0;
  return PORTCAP_REAL(openat64)(fd, path.get(), oflag, mode);
}

// _FORTIFY_SOURCE calls these four when the flags are not a constant.
int __open_2(const char* path, int flags) { return open(path, flags, 0); }
int __open64_2(const char* path, int flags) { return open64(path, flags, 0); }
int __openat_2(int fd, const char* path, int flags) { return openat(fd, path, flags, 0); }
int __openat64_2(int fd, const char* path, int flags) { return openat64(fd, path, flags, 0); }

int fstat(int fd, struct stat* buf) noexcept {
  return ShowAsDevice(PORTCAP_REAL(fstat)(fd, buf), fd, buf);
}

int fstat64(int fd, struct stat64* buf) noexcept {
  return ShowAsDevice(PORTCAP_REAL(fstat64)(fd, buf), fd, buf);
}

// Programs built before glibc 2.33 call these two.
int __fxstat(int /*version*/, int fd, struct stat* buf) { return fstat(fd, buf); }
int __fxstat64(int /*version*/, int fd, struct stat64* buf) { return fstat64(fd, buf); }

ssize_t write(int fd, const void* buf, size_t n) {
  if (const std::shared_ptr<CmFile> file = CmFile::At(fd)) return file->Write(fd, buf, n);
  return PORTCAP_REAL(write)(fd, buf, n);
}

ssize_t writev(int fd, const iovec* iovec, int count) {
  const std::shared_ptr<CmFile> file = CmFile::At(fd);
  if (file == nullptr) return PORTCAP_REAL(writev)(fd, iovec, count);
  if (count < 0) return FailWith(EINVAL);
  return WriteEach(*file, fd, {iovec, static_cast<std::size_t>(count)});
}

int close(int fd) { return PORTCAP_REAL(close)(CmFile::Record(fd, nullptr)); }

int dup(int fd) noexcept { return Copied(fd, PORTCAP_REAL(dup)(fd)); }
int dup2(int fd, int fd2) noexcept { return Copied(fd, PORTCAP_REAL(dup2)(fd, fd2)); }
int dup3(int fd, int fd2, int flags) noexcept {
  return Copied(fd, PORTCAP_REAL(dup3)(fd, fd2, flags));
}

// Whatever the third argument is, libc too passes it on as a pointer.
int fcntl(int fd, int cmd, ...) {
  return Controlled(fd, cmd, PORTCAP_REAL(fcntl)(fd, cmd, PORTCAP_ARGUMENT_AFTER(cmd, void*)));
}

int fcntl64(int fd, int cmd, ...) {
  return Controlled(fd, cmd, PORTCAP_REAL(fcntl64)(fd, cmd, PORTCAP_ARGUMENT_AFTER(cmd, void*)));
}

}  // extern "C"
