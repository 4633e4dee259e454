#include "portcap/ucma/kernel_channel.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <rdma/rdma_user_cm.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <memory_resource>
#include <optional>
#include <vector>

#include "portcap/addr/simulated.h"
#include "portcap/base/fd.h"
#include "portcap/ucma/pointers.h"
#include "portcap/ucma/port_query.h"

namespace portcap {
namespace {

constexpr std::size_t kMaxStructSize = sizeof(rdma_ucm_event_resp);
static_assert(sizeof(rdma_ucm_cmd_hdr) + sizeof(rdma_ucm_accept) <= kMaxStructSize);

constexpr std::size_t kUsualBatch = 16384;  // In bytes. Only a larger one allocates.

void StorePointer(std::byte* field, const void* pointer) {
  const std::uint64_t value = reinterpret_cast<std::uintptr_t>(pointer);
  std::ranges::copy(BytesOf(value), field);
}

// A command as the kernel takes it. It reads and writes whole structs whatever the header's sizes
// say, so it is given buffers of our own, with room to spare.
class StagedCommand {
 public:
  static bool IsWellFormed(ByteView request) {
    if (request.size() > kMaxRequestSize) return false;
    return Load<rdma_ucm_cmd_hdr>(request).cmd != RDMA_USER_CM_CMD_SET_OPTION ||
           (request.size() >= kOptionValueAt &&
            Load<rdma_ucm_set_option>(request.subspan(sizeof(rdma_ucm_cmd_hdr))).optlen <=
                request.size() - kOptionValueAt);
  }

  // Only for one that is well formed, and whose reply has the size that its header gives.
  StagedCommand(const Channel::Command& command, std::pmr::memory_resource& memory)
      : reply_(command.reply),
        in_(Copy(command.request, memory)),
        out_(Copy(reply_, memory)) {  // An older kernel fills in less.
    const std::uint32_t number = Load<rdma_ucm_cmd_hdr>(command.request).cmd;
    std::byte* body = in_ + sizeof(rdma_ucm_cmd_hdr);
    if (const std::optional<std::size_t> offset = OffsetOfResponse(number)) {
      StorePointer(body + *offset, out_);
    } else if (number == RDMA_USER_CM_CMD_SET_OPTION) {
      StorePointer(body + offsetof(rdma_ucm_set_option, optval), in_ + kOptionValueAt);
    }
  }

  std::byte* data() const { return in_; }
  void GiveReply() const { std::copy_n(out_, reply_.size(), reply_.begin()); }

 private:
  static std::byte* Copy(ByteView bytes, std::pmr::memory_resource& memory) {
    const std::size_t size = std::max(bytes.size(), kMaxStructSize);
    auto* copy = static_cast<std::byte*>(memory.allocate(size));
    std::fill(std::copy_n(bytes.data(), bytes.size(), copy), copy + size, std::byte{});
    return copy;
  }

  std::span<std::byte> reply_;
  std::byte* in_;
  std::byte* out_;
};

class KernelChannel final : public Channel {
 public:
  KernelChannel(Fd fd, std::shared_ptr<HostSource> host)
      : fd_(std::move(fd)), host_(std::move(host)) {}

  int Execute(ByteView request, std::span<std::byte> reply) override {
    if (const int os_error = Check({request, reply})) return os_error;
    const auto header = Load<rdma_ucm_cmd_hdr>(request);
    if (header.cmd == kQueryPortCommand) return QueryPort(request, reply.first(header.out));
    return Write(std::array{Command{request, reply}}).os_error;
  }

  Outcome ExecuteSome(std::span<const Command> commands) override {
    const auto is_plain = [](const Command& command) {
      return Check(command) == 0 && !command.request.empty() &&
             Load<rdma_ucm_cmd_hdr>(command.request).cmd != kQueryPortCommand;
    };
    if (commands.size() > IOV_MAX || !std::ranges::all_of(commands, is_plain)) {
      return Channel::ExecuteSome(commands);
    }
    return Write(commands);
  }

  int ready_fd() const override { return fd_.get(); }
  std::uint32_t handle() const override { return static_cast<std::uint32_t>(fd_.get()); }

 private:
  static int Check(const Command& command) {
    if (!StagedCommand::IsWellFormed(command.request)) return EINVAL;
    return Load<rdma_ucm_cmd_hdr>(command.request).out > command.reply.size() ? EFAULT : 0;
  }

  // writev runs one command for each element, and stops at the first that fails.
  Outcome Write(std::span<const Command> commands) const {
    std::array<std::byte, kUsualBatch> stack;
    std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
    std::pmr::vector<StagedCommand> staged(&memory);
    std::pmr::vector<iovec> parts(&memory);
    for (const auto& [request, reply] : commands) {
      staged.emplace_back(Command{request, reply.first(Load<rdma_ucm_cmd_hdr>(request).out)},
                          memory);
      parts.push_back({staged.back().data(), request.size()});
    }
    // It would pass over an empty one, which the kernel is to refuse.
    const ssize_t written = parts.size() == 1
                                ? write(fd_.get(), parts[0].iov_base, parts[0].iov_len)
                                : writev(fd_.get(), parts.data(), static_cast<int>(parts.size()));
    if (written < 0) return {.os_error = errno};
    Outcome outcome;
    for (auto left = static_cast<std::size_t>(written);
         outcome.done < parts.size() && parts[outcome.done].iov_len <= left; ++outcome.done) {
      left -= parts[outcome.done].iov_len;
      staged[outcome.done].GiveReply();
    }
    return outcome;
  }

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
      error.remedy =
          "run: modprobe rdma_ucm; in a container, pass /dev/infiniband in; or see portcap doctor";
    }
    return error;
  }

  bool is_kernel() const override {
    static const bool simulated = dlsym(RTLD_DEFAULT, kSimSymbol) != nullptr;
    return !simulated;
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
