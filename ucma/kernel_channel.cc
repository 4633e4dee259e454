#include "portcap/ucma/kernel_channel.h"

#include <fcntl.h>
#include <rdma/rdma_user_cm.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <optional>

#include "portcap/base/fd.h"
#include "portcap/ucma/pointers.h"
#include "portcap/ucma/port_query.h"

namespace portcap {
namespace {

void StorePointer(std::span<std::byte> field, const void* pointer) {
  const std::uint64_t value = reinterpret_cast<std::uintptr_t>(pointer);
  std::ranges::copy(BytesOf(value), field.begin());
}

class KernelChannel final : public Channel {
 public:
  KernelChannel(Fd fd, std::shared_ptr<HostSource> host)
      : fd_(std::move(fd)), host_(std::move(host)) {}

  // The kernel reads and writes whole structs whatever the header's sizes say, so it is given
  // buffers of our own, with room to spare.
  int Execute(ByteView request, std::span<std::byte> reply) override {
    if (request.size() > kLargestRequest) return EINVAL;
    const auto header = Load<rdma_ucm_cmd_hdr>(request);
    if (header.out > reply.size()) return EFAULT;
    if (header.cmd == kQueryPortCommand) return QueryPort(request, reply.first(header.out));
    std::array<std::byte, kLargestRequest> in{};
    Bytes out(std::max<std::size_t>(header.out, sizeof(rdma_ucm_event_resp)));
    std::ranges::copy(request, in.begin());
    std::copy_n(reply.begin(), header.out, out.begin());  // An older kernel fills in less.

    const std::span<std::byte> body = std::span(in).subspan(sizeof header);
    if (const std::optional<std::size_t> offset = OffsetOfResponse(header.cmd)) {
      StorePointer(body.subspan(*offset), out.data());
    } else if (header.cmd == RDMA_USER_CM_CMD_SET_OPTION) {
      if (kOptionValueAt + Load<rdma_ucm_set_option>(body).optlen > request.size()) return EINVAL;
      StorePointer(body.subspan(offsetof(rdma_ucm_set_option, optval)), &in[kOptionValueAt]);
    }
    if (write(fd_.get(), in.data(), request.size()) < 0) return errno;
    std::copy_n(out.begin(), header.out, reply.begin());
    return 0;
  }

  int ready_fd() const override { return fd_.get(); }
  std::uint32_t handle() const override { return static_cast<std::uint32_t>(fd_.get()); }

 private:
  int QueryPort(ByteView request, std::span<std::byte> reply) const {
    const Result<std::shared_ptr<const Host>> host = host_->Current();
    if (!host) return EIO;
    const Result<void> answered = AnswerPortQuery((*host)->table, request, reply);
    return answered ? 0 : answered.error().os_error;
  }

  const Fd fd_;
  const std::shared_ptr<HostSource> host_;
};

class KernelSource final : public ChannelSource {
 public:
  KernelSource(std::shared_ptr<HostSource> host, std::filesystem::path node)
      : host_(std::move(host)), node_(std::move(node)) {}

  Result<std::unique_ptr<Channel>> Open() override {
    Fd fd(open(node_.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK));
    if (fd) return std::make_unique<KernelChannel>(std::move(fd), host_);
    const int os_error = errno;
    Error error = SystemError("open " + node_.native(), os_error);
    if (os_error == ENOENT || os_error == ENODEV || os_error == ENXIO) {
      error.code = ErrorCode::kUnavailable;
      error.remedy = "run: modprobe rdma_ucm; in a container, pass /dev/infiniband in";
    }
    return error;
  }

 private:
  const std::shared_ptr<HostSource> host_;
  const std::filesystem::path node_;
};

}  // namespace

std::unique_ptr<ChannelSource> KernelChannelSource(std::shared_ptr<HostSource> host,
                                                   std::filesystem::path node) {
  return std::make_unique<KernelSource>(std::move(host), std::move(node));
}

}  // namespace portcap
