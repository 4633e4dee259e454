#pragma once

#include <map>
#include <optional>
#include <string>

#include "portcap/capabilities/port.h"
#include "portcap/tools/hardware/pci.h"
#include "portcap/tools/hardware/qos.h"

// What decides how fast a port is, and is too dear to read for a mere list of ports.
namespace portcap::hardware {

struct Card {
  std::optional<std::string> board;  // The vendor's id of the model: "MT_0000000838".
  std::optional<Guid> system_guid;   // All devices of one card have the same.

  bool operator==(const Card&) const = default;
};

// The two ways in which a card can reach the memory of a GPU.
struct GpuDirect {
  std::optional<std::string> driver_version;  // NVIDIA's.
  std::optional<std::string> peer_memory;     // The module that is loaded for it.
  std::optional<bool> dma_buf;

  bool operator==(const GpuDirect&) const = default;
};

// An empty field was not read.
struct Hardware {
  std::optional<std::map<std::string, Card>> cards;  // By device.
  std::optional<PciTree> pci;
  std::optional<GpuDirect> gpu_direct;            // Only with a GPU.
  std::optional<std::map<std::string, Qos>> qos;  // By port.

  // What is not known is empty or null.
  Card CardOf(const Port& port) const;
  Qos QosOf(const Port& port) const;
  const PciFunction* FunctionAt(const std::optional<std::string>& address) const;
  const PciFunction* FunctionOf(const Port& port) const {
    return FunctionAt(port.device.pci_address);
  }
  std::vector<const PciFunction*> Gpus() const;
};

// As keys of the object at `json`.
void DescribeFields(Json& json, Hardware& hardware);

void Describe(Json& json, GpuDirect& direct);

}  // namespace portcap::hardware
