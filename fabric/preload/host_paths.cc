// libc's calls that look a path up without opening a descriptor through `open`.

#include "portcap/fabric/preload/host_paths.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string_view>

#include "portcap/fabric/preload/process.h"
#include "portcap/fabric/preload/symbols.h"
#include "portcap/fabric/verbs/adapter.h"

namespace portcap::fabric::preload {
namespace {

constexpr std::string_view kNodes = "/dev/infiniband/";
constexpr std::string_view kBootId = "/proc/sys/kernel/random/boot_id";

bool HasNode(std::string_view name) {
  const auto host = CurrentHost();
  const auto is_named = [&](const Port& port) { return verbs::NodeName(port.device) == name; };
  return host && (name == "rdma_cm" || std::ranges::any_of((*host)->table.ports, is_named));
}

// UCX passes over a device whose node is not a character device that it may use. /dev/full is one,
// and takes no command. The empty path hides the machine's own nodes.
std::string NodeSubstitute(std::string_view name) { return HasNode(name) ? "/dev/full" : ""; }

// UCX and NCCL use shared memory between processes that have the same boot id.
std::optional<std::string> BootIdSubstitute() {
  const NatTable* table = OnRealNetwork() ? nullptr : Addresses();
  if (table == nullptr) return std::nullopt;
  return RunDirectory().BootId(HostName(*table));
}

}  // namespace

HostPath::HostPath(const char* path) : path_(path) {
  const char* volatile checked = path;  // libc declares it non-null, yet answers null with EFAULT.
  if (checked == nullptr) return;
  const std::string_view name = path;
  if (name == kBootId) {
    substitute_ = BootIdSubstitute();
  } else if (name.starts_with(kNodes)) {
    substitute_ = NodeSubstitute(name.substr(kNodes.size()));
  }
}

}  // namespace portcap::fabric::preload

using namespace portcap::fabric::preload;

// NOLINTBEGIN(bugprone-exception-escape): libc says noexcept, and only a misread Result throws.
extern "C" {

FILE* fopen(const char* filename, const char* modes) {
  return PORTCAP_REAL(fopen)(HostPath(filename).get(), modes);
}

FILE* fopen64(const char* filename, const char* modes) {
  return PORTCAP_REAL(fopen64)(HostPath(filename).get(), modes);
}

int access(const char* name, int type) noexcept {
  return PORTCAP_REAL(access)(HostPath(name).get(), type);
}

int faccessat(int fd, const char* file, int type, int flag) noexcept {
  return PORTCAP_REAL(faccessat)(fd, HostPath(file).get(), type, flag);
}

int stat(const char* file, struct stat* buf) noexcept {
  return PORTCAP_REAL(stat)(HostPath(file).get(), buf);
}

int stat64(const char* file, struct stat64* buf) noexcept {
  return PORTCAP_REAL(stat64)(HostPath(file).get(), buf);
}

// Programs built before glibc 2.33 call these two.
int __xstat(int /*version*/, const char* file, struct stat* buf) { return stat(file, buf); }
int __xstat64(int /*version*/, const char* file, struct stat64* buf) { return stat64(file, buf); }

}  // extern "C"
// NOLINTEND(bugprone-exception-escape)
