#include "portcap/capabilities/linux/sysfs.h"
#include "portcap/tools/common/version.h"
#include "portcap/tools/hardware/read.h"

namespace portcap::hardware {
namespace {

using cli::Version;

std::optional<bool> KernelImportsDmaBuf(const SysfsDirectory& root) {
  const std::string release = root.Text("proc/sys/kernel/osrelease").value_or("");
  const std::optional<Version> version = Version::Parse(release);
  if (version >= Version{5, 12}) return true;
  // Red Hat has carried it back to some of its releases.
  return version && release.find(".el") == std::string::npos ? std::optional(false) : std::nullopt;
}

// Only NVIDIA's open modules do, which began with 515.
std::optional<bool> NvidiaExportsDmaBuf(const SysfsDirectory& root, const GpuDirect& direct) {
  if (const Result<std::string> banner = root.Text("proc/driver/nvidia/version")) {
    return banner->find("Open Kernel Module") != std::string::npos;
  }
  const std::optional<Version> version = Version::Parse(direct.driver_version.value_or(""));
  return version && *version < Version{515, 0} ? std::optional(false) : std::nullopt;
}

}  // namespace

GpuDirect ReadGpuDirect(const std::filesystem::path& root, const PciFunction& gpu) {
  const SysfsDirectory top(root, ".");
  GpuDirect direct;
  if (const Result<std::string> version = top.Text("sys/module/nvidia/version")) {
    direct.driver_version = *version;
  }
  // Only vendors' RDMA stacks list their clients, and they go by other names than the modules.
  const auto clients = (top / "sys/kernel/mm/memory_peers").List().value_or({});
  if (!clients.empty()) direct.peer_memory = clients.front();
  for (const char* module : {"nv_peer_mem", "nvidia_peermem", "efa_nv_peermem"}) {
    if ((top / "sys/module" / module).List()) direct.peer_memory = module;
  }

  const std::optional<bool> imports = KernelImportsDmaBuf(top);
  const std::optional<bool> exports =
      gpu.vendor == kNvidia ? NvidiaExportsDmaBuf(top, direct) : true;
  if (imports == false || exports == false) direct.dma_buf = false;
  if (imports == true && exports == true) direct.dma_buf = true;
  return direct;
}

}  // namespace portcap::hardware
