#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>

#include "portcap/base/file.h"
#include "portcap/tools/lab/agent_channel.h"
#include "portcap/tools/lab/kernel.h"
#include "portcap/tools/lab/machine.h"

namespace portcap::lab {

// Where a guest sees its job directory, the only place in which its writes reach the host.
inline constexpr const char* kJobMount = "/run/portcap/job";

// KVM is never detected: some nested hosts offer it and then crash. kIcount is kTcg with a clock
// that counts one nanosecond for each instruction, which makes measurements steady.
enum class Accelerator { kTcg, kIcount, kKvm };

constexpr auto NamesOf(Accelerator) {
  return std::to_array<Named<Accelerator>>(
      {{Accelerator::kTcg, "tcg"}, {Accelerator::kIcount, "icount"}, {Accelerator::kKvm, "kvm"}});
}

struct GuestOptions {
  Accelerator accelerator = Accelerator::kTcg;
  std::uint32_t memory_mib = 1024;
  std::uint32_t cpus = 1;
  Duration boot_timeout = std::chrono::minutes(2);
};

// Each is one end of a socket pair, or closed for none.
struct GuestPlugs {
  Fd wire;      // Becomes the guest's only network card.
  Fd terminal;  // Becomes /dev/hvc0.
};

// The running program, by a path that is the same in a guest.
Result<std::string> OwnPath();

// A QEMU guest whose root is the host's, under a throwaway overlay. Its programs get our working
// directory and environment. Destroying it ends QEMU; so does the end of the starting thread.
class Guest final : public Machine {
 public:
  // Returns while the guest boots, so that several can boot together.
  static Result<std::unique_ptr<Guest>> Start(const Kernel& kernel, const GuestOptions& options,
                                              GuestPlugs plugs);

  Result<void> AwaitBoot();
  Result<Response> Call(const Request& request) override;

  const std::filesystem::path& job_directory() const { return job_.path(); }

  // What QEMU and the guest's console have printed.
  std::string Console() const { return qemu_.output(); }

 private:
  Guest(TemporaryDirectory job, Process qemu, Fd link, Duration boot_timeout)
      : job_(std::move(job)), qemu_(std::move(qemu)), link_(std::move(link)), boot_(boot_timeout) {}

  Error Lost(const Error& error, std::string_view when);

  TemporaryDirectory job_;
  Process qemu_;
  AgentChannel link_;
  Deadline boot_;
};

}  // namespace portcap::lab
