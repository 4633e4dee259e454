#include "portcap/fabric/preload/cm_file.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <map>

#include "portcap/fabric/hub/channels.h"
#include "portcap/fabric/preload/process.h"
#include "portcap/ucma/pointers.h"

namespace portcap::fabric::preload {
namespace {

constexpr std::size_t kHeaderSize = sizeof(rdma_ucm_cmd_hdr);

// Whether each descriptor is in Files(). Pages that are never touched cost nothing.
constinit std::array<bool, std::size_t{1} << 20> listed{};

// Guarded by ForkSafeMutex().
std::map<int, std::shared_ptr<CmFile>>& Files() {
  static auto* const files = new std::map<int, std::shared_ptr<CmFile>>;
  return *files;
}

bool CanList(int fd) { return static_cast<std::size_t>(fd) < listed.size(); }
std::atomic_ref<bool> Listed(int fd) {
  return std::atomic_ref(listed[static_cast<std::size_t>(fd)]);
}
bool IsListed(int fd) { return CanList(fd) && Listed(fd); }

std::byte* PointerIn(std::uint64_t field) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the ABI holds pointers as numbers.
  return reinterpret_cast<std::byte*>(field);
}

ByteView BodyOf(ByteView request) { return request.subspan(kHeaderSize); }

int AppendOptionValue(Bytes& request) {
  const auto option = Load<rdma_ucm_set_option>(BodyOf(request));
  if (request.size() < kOptionValueAt || option.optlen > kMaxRequestSize - kOptionValueAt) {
    return EINVAL;
  }
  const std::byte* value = PointerIn(option.optval);
  if (value == nullptr && option.optlen > 0) return EFAULT;
  request.resize(kOptionValueAt);
  request.insert(request.end(), value, value + option.optlen);
  return 0;
}

}  // namespace

CmFile::CmFile(std::unique_ptr<Channel> channel)
    : channel_(std::move(channel)), opener_(getpid()) {}

int CmFile::Open(int flags) {
  const Attached* attached = Attach();
  if (attached == nullptr) return -1;
  const NoCancel no_cancel;
  Result<std::unique_ptr<Channel>> channel = attached->attachment->channels()->Open();
  if (!channel) return FailWith(channel.error().os_error != 0 ? channel.error().os_error : ENODEV);
  auto file = std::make_shared<CmFile>(*std::move(channel));

  const int fd = epoll_create1((flags & O_CLOEXEC) != 0 ? EPOLL_CLOEXEC : 0);
  if (fd < 0) return -1;
  if (!CanList(fd) || !file->Watch(fd, EPOLL_CTL_ADD)) {
    close(fd);
    return FailWith(EMFILE);
  }
  fcntl(fd, F_SETFL, flags & O_NONBLOCK);
  return Record(fd, std::move(file));
}

bool CmFile::Watch(int fd, int operation) const {
  epoll_event event{.events = EPOLLIN};
  return epoll_ctl(fd, operation, channel_->ready_fd(), &event) == 0;
}

std::shared_ptr<CmFile> CmFile::At(int fd) {
  if (!IsListed(fd)) return nullptr;
  std::shared_ptr<CmFile> file;
  {
    const std::scoped_lock lock(ForkSafeMutex());
    if (const auto found = Files().find(fd); found != Files().end()) file = found->second;
  }
  // close_range, for one, closes a descriptor unseen, and its number is then used for another file.
  if (file == nullptr || file->Watch(fd, EPOLL_CTL_MOD)) return file;
  Record(fd, nullptr);
  return nullptr;
}

int CmFile::Record(int fd, std::shared_ptr<CmFile> file) {
  if (!CanList(fd) || (file == nullptr && !IsListed(fd))) return fd;
  const NoCancel no_cancel;
  std::shared_ptr<CmFile> old;  // Ends after the lock is released, since ending closes files.
  const std::scoped_lock lock(ForkSafeMutex());
  std::shared_ptr<CmFile>& slot = Files()[fd];
  // A child of vfork has descriptors of its own, but its parent's memory.
  const std::shared_ptr<CmFile>& concerned = file != nullptr ? file : slot;
  if (concerned != nullptr && concerned->opener_ != getpid()) return fd;
  Listed(fd) = file != nullptr;
  old = std::exchange(slot, std::move(file));
  return fd;
}

ssize_t CmFile::Write(int fd, const void* data, std::size_t size) {
  pthread_testcancel();
  if (opener_ != getpid()) return FailWith(EACCES);
  if (size < kHeaderSize) return FailWith(EINVAL);
  if (data == nullptr) return FailWith(EFAULT);
  Attach()->driver->SendAllPosts();  // A disconnect must not overtake them.
  const int os_error = Execute(fd, {static_cast<const std::byte*>(data), size});
  return os_error == 0 ? static_cast<ssize_t>(size) : FailWith(os_error);
}

int CmFile::Execute(int fd, ByteView written) {
  const ByteView kept = written.first(std::min(written.size(), kMaxRequestSize));
  Bytes request(kept.begin(), kept.end());
  const auto header = Load<rdma_ucm_cmd_hdr>(request);

  Bytes unwanted(header.out);
  std::span<std::byte> reply = unwanted;
  const std::optional<std::size_t> offset = OffsetOfResponse(header.cmd);
  if (offset && *offset + sizeof(std::uint64_t) <= BodyOf(request).size()) {
    std::byte* response = PointerIn(Load<std::uint64_t>(BodyOf(request).subspan(*offset)));
    if (response == nullptr && header.out > 0) return EFAULT;
    reply = {response, header.out};
  }

  int os_error = 0;
  if (header.cmd == RDMA_USER_CM_CMD_GET_EVENT) return AwaitEvent(fd, request, reply);
  if (header.cmd == RDMA_USER_CM_CMD_SET_OPTION) os_error = AppendOptionValue(request);
  if (header.cmd == RDMA_USER_CM_CMD_MIGRATE_ID) os_error = NameOldChannel(request);
  return os_error != 0 ? os_error : channel_->Execute(request, reply);
}

int CmFile::AwaitEvent(int fd, ByteView request, std::span<std::byte> reply) {
  while (true) {
    const int os_error = channel_->Execute(request, reply);
    if (os_error != EAGAIN) return os_error;
    // If another thread has closed the descriptor meanwhile, Linux goes on waiting.
    const int flags = fcntl(fd, F_GETFL);
    if (flags >= 0 && (flags & O_NONBLOCK) != 0) return EAGAIN;
    if (static_cast<hub::BlockingChannel&>(*channel_).Wait() == EINTR) return EINTR;
  }
}

int CmFile::NameOldChannel(Bytes& request) {
  if (BodyOf(request).size() < sizeof(rdma_ucm_migrate_id)) return EINVAL;
  auto command = Load<rdma_ucm_migrate_id>(BodyOf(request));
  const int fd = static_cast<int>(command.fd);
  const std::shared_ptr<CmFile> old = At(fd);
  if (old == nullptr) return fcntl(fd, F_GETFD) < 0 ? ENOENT : EINVAL;
  command.fd = old->channel_->handle();
  std::ranges::copy(BytesOf(command), &request[kHeaderSize]);
  return 0;
}

}  // namespace portcap::fabric::preload
