#include "portcap/tools/hardware/pci.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

namespace portcap::hardware {
namespace {

// The host bridge and the bridges that lie above both.
std::size_t SharedDepth(const PciFunction& a, const PciFunction& b) {
  return static_cast<std::size_t>(std::ranges::mismatch(a.upstream, b.upstream).in1 -
                                  a.upstream.begin());
}

}  // namespace

double PcieLink::Gbps() const {
  const double payload = transfers < 8 ? 8.0 / 10 : transfers < 64 ? 128.0 / 130 : 242.0 / 256;
  return transfers * lanes * payload;
}

std::string PcieLink::Text() const {
  constexpr double kGenerations[] = {2.5, 5, 8, 16, 32, 64, 128};
  const auto generation =
      std::ranges::count_if(kGenerations, [&](double each) { return each <= transfers; });
  return fmt::format("Gen{} x{}", generation, lanes);
}

bool PciFunction::IsGpu() const {
  constexpr int kAmd = 0x1002;
  constexpr int k3d = 0x0302;
  constexpr int kOtherDisplay = 0x0380;
  constexpr int kAccelerator = 0x1200;
  if (vendor == kNvidia) return IsVga() || class_code == k3d;
  return vendor == kAmd && (class_code == kOtherDisplay || class_code == kAccelerator);
}

bool PciFunction::IsMadeForRdma() const {
  constexpr int kInfiniBand = 0x0207;
  constexpr int kFabric = 0x0208;
  constexpr int kInfiniBandBus = 0x0c06;
  constexpr int kAmazon = 0x1d0f;
  constexpr int kEfaFamily = 0xefa;
  return class_code == kInfiniBand || class_code == kFabric || class_code == kInfiniBandBus ||
         (vendor == kAmazon && device >> 4 == kEfaFamily);
}

std::string PciFunction::Slot() const { return address.substr(0, address.rfind('.')); }

std::string PciFunction::Model() const { return fmt::format("{:04x}:{:04x}", vendor, device); }

std::vector<const PciFunction*> GpusOf(const PciTree& tree) {
  std::vector<const PciFunction*> gpus;
  for (const auto& [address, function] : tree) {
    if (function.IsGpu() && function.driver != "vfio-pci" && function.driver != "nouveau")
      gpus.push_back(&function);
  }
  if (!std::ranges::all_of(gpus, &PciFunction::IsVga))
    std::erase_if(gpus, std::mem_fn(&PciFunction::IsVga));
  return gpus;
}

Distance DistanceBetween(const PciFunction& a, const PciFunction& b) {
  if (a.numa_node && b.numa_node && a.numa_node != b.numa_node) return Distance::kSockets;
  const std::size_t shared = SharedDepth(a, b);
  if (shared == 0) return Distance::kNumaNode;
  if (shared == 1) return Distance::kHostBridge;
  const bool one_switch = std::max(a.upstream.size(), b.upstream.size()) <= shared + 1;
  return one_switch ? Distance::kSwitch : Distance::kSwitches;
}

std::vector<std::string> BridgesBetween(const PciFunction& a, const PciFunction& b) {
  std::vector<std::string> bridges;
  for (const PciFunction* end : {&a, &b}) {
    const auto own = std::span(end->upstream).subspan(SharedDepth(a, b));
    bridges.insert(bridges.end(), own.begin(), own.end());
  }
  return bridges;
}

void Describe(Json& json, PcieLink& link) {
  json.Field("transfers", link.transfers);
  json.Field("lanes", link.lanes);
  if (link.transfers <= 0 || link.lanes <= 0) json.Refuse("is not above zero");
}

void Describe(Json& json, PciFunction& function) {
  json.Field("address", function.address);
  json.Field("upstream", function.upstream);
  json.Field("vendor", function.vendor);
  json.Field("device", function.device);
  json.Field("class", function.class_code);
  json.Field("driver", function.driver);
  json.Field("numa_node", function.numa_node);
  json.Field("link", function.link);
  json.Field("best_link", function.best_link);
  json.Field("physical_function", function.physical_function);
  json.Field("iommu_translates", function.iommu_translates);
  json.Field("missing_module", function.missing_module);
  json.Field("acs_redirects", function.acs_redirects);
  json.Field("manages_nvswitch", function.manages_nvswitch);
}

}  // namespace portcap::hardware
