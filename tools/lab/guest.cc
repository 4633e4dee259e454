#include "portcap/tools/lab/guest.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>

#include "portcap/base/blocking_io.h"
#include "portcap/base/process/interrupt.h"
#include "portcap/base/text.h"
#include "portcap/tools/lab/agent.h"
#include "portcap/tools/lab/tsc.h"

namespace portcap::lab {
namespace {

namespace fs = std::filesystem;

// How long after an order's own time limit the guest counts as hung.
constexpr Duration kHangTimeout = std::chrono::seconds(15);

// The second line only spares an emulated CPU work at boot.
constexpr const char* kKernelArguments =
    "console=ttyS0 quiet panic=-1 "
    "mitigations=off no_timer_check tsc=reliable cryptomgr.notests noreplace-smp rodata=off";

// With ERMS and FSRM, copies use `rep movsb`, which QEMU emulates a byte at a time. LA57 adds a
// level to each walk of the page tables.
constexpr const char* kTcgCpu = "max,erms=off,fsrm=off,la57=off";

std::string TcgKernelArguments() {
  // QEMU translates a program anew for each address that it is loaded at.
  std::string arguments = "norandmaps";
  // A guest that is descheduled while it calibrates can get a clock that runs many times too fast.
  if (const auto khz = HostTscKhz()) arguments += fmt::format(" tsc_early_khz={}", *khz);
  return arguments;
}

Result<void> CheckVisible(const fs::path& path) {
  for (const std::string_view own : {"/run/", "/dev/", "/proc/", "/sys/"}) {
    if (!(path / "").native().starts_with(own)) continue;
    return Error{
        .code = ErrorCode::kInvalidArgument,
        .cause = fmt::format("a guest cannot see {}: it has its own {}", path.native(), own),
        .remedy = "run portcap from another directory"};
  }
  return {};
}

Result<std::string> StartScript() {
  std::error_code error;
  const fs::path directory = fs::current_path(error);
  if (error) return SystemError("find the working directory", error.value());
  const std::string program = PORTCAP_TRY(OwnPath());
  PORTCAP_TRY(CheckVisible(directory));
  PORTCAP_TRY(CheckVisible(program));

  std::vector<std::string> command{"/usr/bin/env"};
  std::string path;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (text.starts_with("PATH=")) path = fmt::format("{}:", text.substr(5));
    // These may well point into the host's /run.
    if (text.starts_with("TMPDIR=") || text.starts_with("XDG_RUNTIME_DIR=")) continue;
    if (text.find('=') != std::string_view::npos) command.emplace_back(text);
  }
  command.insert(command.end(),
                 {"PATH=" + path + "/usr/sbin:/usr/bin:/sbin:/bin", program, "lab-agent"});
  return fmt::format("cd {} && exec {}\n", ShellQuote(directory.native()), ShellJoin(command));
}

// In a QEMU option, a comma is written twice.
std::string Share(const fs::path& path, std::string_view tag) {
  std::string escaped;
  for (const char c : path.native()) escaped.append(c == ',' ? 2 : 1, c);
  return fmt::format("local,path={},mount_tag={},security_model=none,multidevs=remap", escaped,
                     tag);
}

ProcessOptions QemuCommand(const Kernel& kernel, const GuestOptions& options, const fs::path& job,
                           const Fd& agent, const GuestPlugs& plugs) {
  ProcessOptions qemu{
      .argv = {"qemu-system-x86_64", "-nodefaults", "-no-user-config", "-no-reboot"},
      .shared_fds = {agent.get()},
      .capture_limit = std::size_t{64} << 10};
  const auto add = [&](const char* option, std::string_view value) {
    qemu.argv.insert(qemu.argv.end(), {option, std::string(value)});
  };
  // A guest that counts instructions should run the code that hardware would.
  const bool tuned = options.accelerator == Accelerator::kTcg;
  add("-accel", options.accelerator == Accelerator::kKvm ? "kvm" : "tcg");
  if (options.accelerator == Accelerator::kIcount) add("-icount", "shift=0");
  add("-cpu", tuned ? kTcgCpu : "max");
  add("-smp", std::to_string(options.cpus));
  add("-m", std::to_string(options.memory_mib));
  add("-display", "none");
  add("-nic", "none");
  add("-serial", "stdio");
  add("-kernel", (kernel.directory / "vmlinuz").native());
  add("-initrd", (kernel.directory / "initramfs").native());
  add("-append", fmt::format("{} {}", kKernelArguments, tuned ? TcgKernelArguments() : ""));
  add("-virtfs", Share("/", "host") + ",readonly=on");
  add("-virtfs", Share(job, "job"));
  add("-device", "virtio-serial-pci");
  add("-chardev", fmt::format("socket,id=agent,fd={}", agent.get()));
  add("-device", fmt::format("virtserialport,chardev=agent,name={}", kAgentPortName));
  if (plugs.wire) {
    qemu.shared_fds.push_back(plugs.wire.get());
    add("-netdev", fmt::format("socket,id=wire,fd={}", plugs.wire.get()));
    add("-device", "virtio-net-pci,netdev=wire,romfile=");
  }
  if (plugs.terminal) {
    qemu.shared_fds.push_back(plugs.terminal.get());
    add("-chardev", fmt::format("socket,id=terminal,fd={}", plugs.terminal.get()));
    add("-device", "virtconsole,chardev=terminal");
  }
  return qemu;
}

}  // namespace

Result<std::string> OwnPath() {
  // Read once: after a rebuild the link names a deleted file.
  static std::error_code error;
  static const std::string path = fs::read_symlink("/proc/self/exe", error);
  if (error) return SystemError("read /proc/self/exe", error.value());
  return path;
}

Result<std::unique_ptr<Guest>> Guest::Start(const Kernel& kernel, const GuestOptions& options,
                                            GuestPlugs plugs) {
  TemporaryDirectory job = PORTCAP_TRY(TemporaryDirectory::Create());
  PORTCAP_TRY(ReplaceFile(job.path() / "start", PORTCAP_TRY(StartScript())));
  auto [ours, theirs] = PORTCAP_TRY(MakeSocketPair());
  Result<Process> qemu = Process::Start(QemuCommand(kernel, options, job.path(), theirs, plugs));
  if (!qemu) {
    Error error = qemu.error();
    if (error.os_error == ENOENT) error.remedy = "run: sudo apt-get install qemu-system-x86";
    return error;
  }
  return std::unique_ptr<Guest>(
      new Guest(std::move(job), *std::move(qemu), std::move(ours), options.boot_timeout));
}

Result<void> Guest::AwaitBoot() {
  const Result<Response> hello = link_.ReceiveResponse(boot_);
  if (!hello) return Lost(hello.error(), " while booting");
  return {};
}

Result<Response> Guest::Call(const Request& request) {
  if (const Result<void> sent = link_.Send(request); !sent) return Lost(sent.error(), "");
  Result<Response> response = link_.ReceiveResponse(
      Deadline(std::min(request.timeout, kForever - kHangTimeout) + kHangTimeout));
  if (!response) return Lost(response.error(), "");
  return response;
}

Error Guest::Lost(const Error& error, std::string_view when) {
  if (Interrupted()) return InterruptedError();
  if (error.code != ErrorCode::kTimedOut && error.code != ErrorCode::kDisconnected) return error;
  const bool hung = error.code == ErrorCode::kTimedOut;
  if (!hung) qemu_.Wait(Deadline(std::chrono::seconds(5)));  // For the console's last lines.
  return {.code = error.code,
          .cause = fmt::format("the guest {}{}", hung ? "hung" : "crashed", when),
          .remedy = "read its console; a slow host may need a longer time limit, or more --memory"};
}

}  // namespace portcap::lab
