#pragma once

#include <sys/types.h>

#include <memory>

#include "portcap/ucma/channel.h"

namespace portcap::fabric::preload {

// One open of /dev/infiniband/rdma_cm: a Channel, with the kernel's way of calling it. The program
// holds an epoll descriptor that watches the channel's, and so has file flags of its own.
// Thread-safe. Failures are as a system call's, with -1 and errno.
class CmFile {
 public:
  // Takes open's flags, and gives the descriptor.
  static int Open(int flags);

  // Null for any other descriptor, without a lock or a system call.
  static std::shared_ptr<CmFile> At(int fd);

  // `fd` has been closed, or now refers to `file`, which may be null. A channel ends with the last
  // of its descriptors. Returns `fd`.
  static int Record(int fd, std::shared_ptr<CmFile> file);

  explicit CmFile(std::unique_ptr<Channel> channel);

  // One command.
  ssize_t Write(int fd, const void* data, std::size_t size);

 private:
  // These give 0 or an errno.
  int Execute(int fd, ByteView written);
  int AwaitEvent(int fd, ByteView request, std::span<std::byte> reply);
  static int NameOldChannel(Bytes& request);

  bool Watch(int fd, int operation) const;

  const std::unique_ptr<Channel> channel_;
  const pid_t opener_;
};

}  // namespace portcap::fabric::preload
