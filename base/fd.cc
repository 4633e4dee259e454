#include "portcap/base/fd.h"

#include <unistd.h>

namespace portcap {

Fd::~Fd() {
  if (fd_ >= 0) close(fd_);
}

}  // namespace portcap
