#include "portcap/fabric/host/mounts.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <map>

#include "portcap/base/fd.h"
#include "portcap/base/file.h"
#include "portcap/fabric/host/directory.h"

namespace portcap::fabric::host {
namespace {

namespace fs = std::filesystem;

Result<void> Bind(const fs::path& source, const fs::path& target) {
  if (mount(source.c_str(), target.c_str(), nullptr, MS_BIND | MS_REC, nullptr) == 0) return {};
  return SystemError("mount over " + target.native(), errno);
}

Result<void> BindIfThere(const fs::path& source, const fs::path& target) {
  Result<void> bound = Bind(source, target);
  if (!bound && bound.error().os_error == ENOENT) return {};
  return bound;
}

// sysfs takes no new folder to mount over. So the whole of `folder` is gathered anew, the machine's
// part from a working directory that stays in the covered one.
Result<void> Overlay(const fs::path& sysroot, const fs::path& folder) {
  const fs::path own = sysroot.native() + folder.native();
  if (chdir(folder.c_str()) != 0 ||
      mount("portcap", folder.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") != 0) {
    return SystemError("mount over " + folder.native(), errno);
  }
  std::map<std::string, fs::path> sources;
  for (const std::string& name : PORTCAP_TRY(ListDirectory("."))) {
    if (!name.starts_with("infiniband")) sources[name] = name;
  }
  for (const std::string& name : PORTCAP_TRY(ListDirectory(own))) sources[name] = own / name;
  for (const auto& [name, source] : sources) {
    mkdir((folder / name).c_str(), S_IRWXU);
    PORTCAP_TRY(Bind(source, folder / name));
  }
  return {};
}

}  // namespace

Result<void> MountHostFiles(const fs::path& sysroot, const fs::path& names) {
  // The machine's later mounts still come in, and none of ours goes out.
  if (mount(nullptr, "/", nullptr, MS_SLAVE | MS_REC, nullptr) != 0) {
    return SystemError("keep a host's mounts private", errno);
  }
  const Fd start(open("/proc/thread-self/cwd", O_PATH | O_CLOEXEC));
  PORTCAP_TRY(Overlay(sysroot, "/sys/class"));
  PORTCAP_TRY(Overlay(sysroot, "/sys/devices"));
  std::ignore = fchdir(start.get());
  PORTCAP_TRY(Bind(sysroot.native() + std::string(kBootId), kBootId));
  // That keeps every program from the machine's cards. Where it has none, the library adds the
  // folder.
  PORTCAP_TRY(BindIfThere(sysroot.native() + std::string(kNodes), kNodes));
  return BindIfThere(names, "/etc/hosts");
}

}  // namespace portcap::fabric::host
