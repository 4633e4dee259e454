#include "portcap/base/latch.h"

#include <sys/eventfd.h>

#include <cerrno>

namespace portcap {

Result<std::shared_ptr<Latch>> Latch::Create() {
  Fd fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!fd) return SystemError("make an event descriptor", errno);
  return std::shared_ptr<Latch>(new Latch(std::move(fd)));
}

void Latch::Set() {
  if (!set_.exchange(true, std::memory_order_acq_rel)) eventfd_write(fd_.get(), 1);
}

}  // namespace portcap
