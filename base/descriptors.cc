#include "portcap/base/descriptors.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "portcap/base/fd.h"

namespace portcap {
namespace {

// It can be neither read nor written.
int OpenPlaceholder() { return open("/", O_PATH | O_CLOEXEC); }

}  // namespace

bool IsOutOfDescriptors(const Error& error) {
  return error.os_error == EMFILE || error.os_error == ENFILE;
}

Result<void> CheckSpareDescriptors(std::string_view action) {
  std::array<Fd, 6> spares;
  for (Fd& spare : spares) {
    spare = Fd(OpenPlaceholder());
    if (spare) continue;
    if (Error error = SystemError(action, errno); IsOutOfDescriptors(error)) return error;
  }
  return {};
}

void ReserveStandardDescriptors() {
  int fd = OpenPlaceholder();
  while (fd >= 0 && fd <= STDERR_FILENO) fd = OpenPlaceholder();
  if (fd >= 0) close(fd);
}

}  // namespace portcap
