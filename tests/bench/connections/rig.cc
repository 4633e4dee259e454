#include "portcap/tests/bench/connections/rig.h"

#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>

namespace portcap::bench {
namespace {

constexpr char kCountVariable[] = "PORTCAP_COUNT";

Result<std::string> Shell(const std::string& script) { return Run({{"/bin/sh", "-ec", script}}); }

}  // namespace

Error Wrong(std::string cause) {
  return {ErrorCode::kWrongResult, std::move(cause), "a contest counts only if its work is done"};
}

Result<std::string> Run(const ProcessOptions& options) {
  const ProcessResult finished = PORTCAP_TRY(RunProcess(options, kTimeout));
  if (finished.status != 0) return Wrong(options.argv[0] + " failed: " + finished.output);
  return finished.output;
}

Result<void> UseDevice(const std::string& driver) {
  if (!std::filesystem::exists("/run/portcap/job")) {
    return Error{ErrorCode::kUnsupported, "this suite rebuilds the network",
                 "run it in a guest, as tools/bench does"};
  }
  PORTCAP_TRY(Shell(fmt::format(R"(
    # Each query of the port logs that a dummy has no speed, and a serial console is slow.
    dmesg --console-level err
    for device in /sys/class/infiniband/*; do [ ! -e $device ] || rdma link delete ${{device##*/}}; done
    [ ! -e /sys/class/net/d0 ] || ip link delete d0
    ip link add name d0 up type dummy
    ip address add {1}/24 dev d0
    rdma link add {0}0 type {0} netdev d0)",
                                driver, kAddress)));
  return {};
}

Result<Process> StartServer(const ProcessOptions& options) {
  Process server = PORTCAP_TRY(Process::Start(options));
  const auto listens = [] {
    return Shell("rdma resource show cm_id").value_or("").find("LISTEN") != std::string::npos;
  };
  if (Eventually(Deadline(kTimeout), listens)) return server;
  return Wrong(options.argv[0] + " does not listen: " + server.output());
}

ProcessOptions Role(const std::string& name, int count) {
  return {{std::filesystem::read_symlink("/proc/self/exe"), name},
          {{kCountVariable, std::to_string(count)}}};
}

std::size_t Count() {
  const char* count = std::getenv(kCountVariable);
  return count != nullptr ? std::strtoul(count, nullptr, 10) : 1;
}

}  // namespace portcap::bench
