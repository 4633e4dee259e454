#include "portcap/fabric/host/mounts.h"

#include <sys/mount.h>
#include <unistd.h>

#include <cerrno>

#include "portcap/base/file.h"
#include "portcap/fabric/host/directory.h"

namespace portcap::fabric::host {
namespace {

namespace fs = std::filesystem;

constexpr const char* kClasses = "/sys/class";

Result<void> Bind(const fs::path& source, const fs::path& target) {
  if (mount(source.c_str(), target.c_str(), nullptr, MS_BIND | MS_REC, nullptr) == 0) return {};
  return SystemError("mount over " + target.native(), errno);
}

Result<void> BindIfThere(const fs::path& source, const fs::path& target) {
  Result<void> bound = Bind(source, target);
  if (!bound && bound.error().os_error == ENOENT) return {};
  return bound;
}

Result<void> AddClass(const fs::path& source, const fs::path& target) {
  PORTCAP_TRY(MakeDirectories(target));
  return Bind(source, target);
}

// A machine without RDMA has no folder to mount over, and sysfs takes no new one. So the classes
// are gathered anew, from a working directory that stays in the covered folder.
Result<void> ReplaceClasses(const fs::path& sysroot) {
  const fs::path own = sysroot.native() + kClasses;
  if (chdir(kClasses) != 0 ||
      mount("portcap", kClasses, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") != 0) {
    return SystemError("mount over /sys/class", errno);
  }
  for (const std::string& name : PORTCAP_TRY(ListDirectory(own))) {
    PORTCAP_TRY(AddClass(own / name, fs::path(kClasses) / name));
  }
  for (const std::string& name : PORTCAP_TRY(ListDirectory("."))) {
    if (name.starts_with("infiniband") || name == "net") continue;
    PORTCAP_TRY(AddClass(name, fs::path(kClasses) / name));
  }
  return {};
}

}  // namespace

Result<void> MountHostFiles(const fs::path& sysroot, const fs::path& names) {
  // The machine's later mounts still come in, and none of ours goes out.
  if (mount(nullptr, "/", nullptr, MS_SLAVE | MS_REC, nullptr) != 0) {
    return SystemError("keep a host's mounts private", errno);
  }
  PORTCAP_TRY(ReplaceClasses(sysroot));
  PORTCAP_TRY(Bind(sysroot.native() + std::string(kBootId), kBootId));
  // That keeps every program from the machine's cards. Where it has none, the library adds the
  // folder.
  PORTCAP_TRY(BindIfThere(sysroot.native() + std::string(kNodes), kNodes));
  return BindIfThere(names, "/etc/hosts");
}

}  // namespace portcap::fabric::host
