// libc's calls that look a path up without opening a descriptor through `open`.

#include "portcap/fabric/preload/host_paths.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "portcap/fabric/host/request.h"
#include "portcap/fabric/preload/process.h"
#include "portcap/fabric/preload/symbols.h"

namespace portcap::fabric::preload {
namespace {

using host::Networking;

bool IsWithin(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

bool IsOfRdmaClass(std::string_view path) {
  return IsWithin(path, host::kRdmaClass) || IsWithin(path, host::kVerbsClass) ||
         IsWithin(path, host::kMadClass) || IsWithin(path, host::kParents);
}

// On a real network, all but the devices are the machine's.
bool IsOfMachine(std::string_view path) {
  return (IsWithin(path, host::kNetClass) || path == host::kBootId) &&
         RunNetworking() != Networking::kReal;
}

// The first look at the devices shows `sim` that the process has used the fabric.
Result<void> Prepare(std::string_view path, const std::string& name) {
  using enum host::Request::Kind;
  static constinit std::atomic<bool> looked = false;
  const NoCancel no_cancel;
  const host::Directory run = RunDirectory();
  if (IsOfRdmaClass(path) &&
      (!looked.exchange(true) || path.find("/counters") != std::string_view::npos)) {
    PORTCAP_TRY(Ask(run, kDevices, name));
  } else if (PORTCAP_REAL(access)(run.Snapshot(name).c_str(), F_OK) != 0) {
    PORTCAP_TRY(Ask(run, kFiles, name));
  }
  return {};
}

}  // namespace

HostPath::HostPath(const char* path) : path_(path) {
  const char* volatile checked = path;  // libc declares it non-null, yet answers null with EFAULT.
  if (checked == nullptr || *path != '/') return;
  const std::string_view text = path;
  is_cm_ = text == "/dev/infiniband/rdma_cm";
  const bool mounted = IsOfRdmaClass(text) || IsOfMachine(text);
  if (!mounted && !IsWithin(text, host::kNodes) && !IsWithin(text, host::kCmConfig)) return;
  const std::string name = HostName();
  const int saved = errno;
  if (const Result<void> ready = Prepare(text, name); !ready) {
    PrintError("read its host", ready.error());
    substitute_ = "/dev/null/";  // It gives ENOTDIR. ENOENT would say that there are no devices.
  } else if (!mounted || name != HostOfNamespaces()) {
    substitute_ = RunDirectory().Sysroot(name).native() + path;
  }
  errno = saved;
}

}  // namespace portcap::fabric::preload

using namespace portcap::fabric::preload;

template <typename Entry>
using EntryFilter = int (*)(const Entry*);
template <typename Entry>
using EntryOrder = int (*)(const Entry**, const Entry**);
using GlobErrorHandler = int (*)(const char*, int);

// NOLINTBEGIN(bugprone-exception-escape): libc says noexcept, and only a misread Result throws.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc has many names for a path.
extern "C" {

FILE* fopen(const char* path, const char* mode) {
  return PORTCAP_REAL(fopen)(HostPath(path).get(), mode);
}

FILE* fopen64(const char* path, const char* mode) {
  return PORTCAP_REAL(fopen64)(HostPath(path).get(), mode);
}

DIR* opendir(const char* path) { return PORTCAP_REAL(opendir)(HostPath(path).get()); }

int scandir(const char* path, dirent*** list, EntryFilter<dirent> filter,
            EntryOrder<dirent> order) {
  return PORTCAP_REAL(scandir)(HostPath(path).get(), list, filter, order);
}

int scandir64(const char* path, dirent64*** list, EntryFilter<dirent64> filter,
              EntryOrder<dirent64> order) {
  return PORTCAP_REAL(scandir64)(HostPath(path).get(), list, filter, order);
}

int glob(const char* path, int flags, GlobErrorHandler on_error, glob_t* found) noexcept {
  return PORTCAP_REAL(glob)(HostPath(path).get(), flags, on_error, found);
}

int glob64(const char* path, int flags, GlobErrorHandler on_error, glob64_t* found) noexcept {
  return PORTCAP_REAL(glob64)(HostPath(path).get(), flags, on_error, found);
}

int chdir(const char* path) noexcept { return PORTCAP_REAL(chdir)(HostPath(path).get()); }

int access(const char* path, int mode) noexcept {
  return PORTCAP_REAL(access)(HostPath(path).get(), mode);
}

int euidaccess(const char* path, int mode) noexcept {
  return PORTCAP_REAL(euidaccess)(HostPath(path).get(), mode);
}

int eaccess(const char* path, int mode) noexcept { return euidaccess(path, mode); }

int faccessat(int fd, const char* path, int mode, int flags) noexcept {
  return PORTCAP_REAL(faccessat)(fd, HostPath(path).get(), mode, flags);
}

int stat(const char* path, struct stat* status) noexcept {
  return PORTCAP_REAL(stat)(HostPath(path).get(), status);
}

int stat64(const char* path, struct stat64* status) noexcept {
  return PORTCAP_REAL(stat64)(HostPath(path).get(), status);
}

int lstat(const char* path, struct stat* status) noexcept {
  return PORTCAP_REAL(lstat)(HostPath(path).get(), status);
}

int lstat64(const char* path, struct stat64* status) noexcept {
  return PORTCAP_REAL(lstat64)(HostPath(path).get(), status);
}

int fstatat(int fd, const char* path, struct stat* status, int flags) noexcept {
  return PORTCAP_REAL(fstatat)(fd, HostPath(path).get(), status, flags);
}

int fstatat64(int fd, const char* path, struct stat64* status, int flags) noexcept {
  return PORTCAP_REAL(fstatat64)(fd, HostPath(path).get(), status, flags);
}

int statx(int fd, const char* path, int flags, unsigned mask, struct statx* status) noexcept {
  return PORTCAP_REAL(statx)(fd, HostPath(path).get(), flags, mask, status);
}

ssize_t readlink(const char* path, char* target, size_t room) noexcept {
  return PORTCAP_REAL(readlink)(HostPath(path).get(), target, room);
}

ssize_t readlinkat(int fd, const char* path, char* target, size_t room) noexcept {
  return PORTCAP_REAL(readlinkat)(fd, HostPath(path).get(), target, room);
}

char* realpath(const char* path, char* resolved) noexcept {
  return PORTCAP_REAL(realpath)(HostPath(path).get(), resolved);
}

ssize_t getxattr(const char* path, const char* name, void* value, size_t room) noexcept {
  return PORTCAP_REAL(getxattr)(HostPath(path).get(), name, value, room);
}

ssize_t lgetxattr(const char* path, const char* name, void* value, size_t room) noexcept {
  return PORTCAP_REAL(lgetxattr)(HostPath(path).get(), name, value, room);
}

ssize_t listxattr(const char* path, char* list, size_t room) noexcept {
  return PORTCAP_REAL(listxattr)(HostPath(path).get(), list, room);
}

ssize_t llistxattr(const char* path, char* list, size_t room) noexcept {
  return PORTCAP_REAL(llistxattr)(HostPath(path).get(), list, room);
}

// _FORTIFY_SOURCE calls this.
char* __realpath_chk(const char* path, char* resolved, size_t /*room*/) {
  return realpath(path, resolved);
}

// Programs built before glibc 2.33 call these.
int __xstat(int /*version*/, const char* path, struct stat* status) { return stat(path, status); }
int __xstat64(int /*version*/, const char* path, struct stat64* status) {
  return stat64(path, status);
}
int __lxstat(int /*version*/, const char* path, struct stat* status) { return lstat(path, status); }
int __lxstat64(int /*version*/, const char* path, struct stat64* status) {
  return lstat64(path, status);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
// NOLINTEND(bugprone-exception-escape)
