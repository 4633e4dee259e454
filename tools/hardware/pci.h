#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "portcap/base/json.h"

namespace portcap::hardware {

inline constexpr int kNvidia = 0x10de;
inline constexpr int kMellanox = 0x15b3;

struct PcieLink {
  double transfers = 0;  // Per lane, in GT/s.
  int lanes = 0;

  // In each direction, less the line code but not the packets' headers.
  double Gbps() const;
  std::string Text() const;  // "Gen4 x16"

  bool operator==(const PcieLink&) const = default;
};

struct PciFunction {
  std::string address;                // "0000:1a:00.0"
  std::vector<std::string> upstream;  // The host bridge, "pci0000:00", then each bridge below it.
  int vendor = 0;
  int device = 0;
  int class_code = 0;  // Class and subclass: 0x0207.
  std::optional<std::string> driver;
  std::optional<int> numa_node;
  std::optional<PcieLink> link;                  // As it has trained.
  std::optional<PcieLink> best_link;             // The most that this end can do.
  std::optional<std::string> physical_function;  // Of a virtual function.
  std::optional<bool> iommu_translates;
  std::optional<std::string> missing_module;  // The RDMA module for its driver, if not loaded.

  // Only root can read these.
  std::optional<bool> acs_redirects;     // A bridge sends peer-to-peer traffic up to the CPU.
  std::optional<bool> manages_nvswitch;  // An InfiniBand function leads only to the NVSwitches.

  bool IsGpu() const;
  bool IsVga() const { return class_code == 0x0300; }
  bool IsEthernet() const { return class_code == 0x0200; }
  bool IsMadeForRdma() const;  // As InfiniBand, Omni-Path and EFA are, and Ethernet is not.
  std::string Slot() const;    // The address, less the function's number.
  std::string Model() const;   // "15b3:1021"

  bool operator==(const PciFunction&) const = default;
};

// By address: the network cards, the GPUs, and the bridges above either.
using PciTree = std::map<std::string, PciFunction>;

// In the order of their addresses. It leaves out those that are set aside for a guest, or that
// only drive a display.
std::vector<const PciFunction*> GpusOf(const PciTree& tree);

// What traffic between two functions crosses, the least first. The names are those of NCCL.
enum class Distance { kSwitch, kSwitches, kHostBridge, kNumaNode, kSockets };

constexpr auto NamesOf(Distance) {
  using enum Distance;
  return std::to_array<Named<Distance>>({{kSwitch, "PIX"},
                                         {kSwitches, "PXB"},
                                         {kHostBridge, "PHB"},
                                         {kNumaNode, "NODE"},
                                         {kSockets, "SYS"}});
}

Distance DistanceBetween(const PciFunction& a, const PciFunction& b);

inline bool AvoidsCpu(Distance distance) { return distance <= Distance::kSwitches; }

// Those above one of the two, but not above both.
std::vector<std::string> BridgesBetween(const PciFunction& a, const PciFunction& b);

void Describe(Json& json, PcieLink& link);
void Describe(Json& json, PciFunction& function);

}  // namespace portcap::hardware
