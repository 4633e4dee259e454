#include "portcap/tools/hardware/hardware.h"

namespace portcap::hardware {

Card Hardware::CardOf(const Port& port) const {
  return cards && cards->contains(port.device.name) ? cards->at(port.device.name) : Card{};
}

Qos Hardware::QosOf(const Port& port) const {
  return qos && qos->contains(port.Name()) ? qos->at(port.Name()) : Qos{};
}

const PciFunction* Hardware::FunctionAt(const std::optional<std::string>& address) const {
  return pci && address && pci->contains(*address) ? &pci->at(*address) : nullptr;
}

std::vector<const PciFunction*> Hardware::Gpus() const {
  return pci ? GpusOf(*pci) : std::vector<const PciFunction*>();
}

static void Describe(Json& json, Card& card) {
  json.Field("board", card.board);
  json.Field("system_guid", card.system_guid);
}

void Describe(Json& json, GpuDirect& direct) {
  json.Field("driver_version", direct.driver_version);
  json.Field("peer_memory", direct.peer_memory);
  json.Field("dma_buf", direct.dma_buf);
}

void DescribeFields(Json& json, Hardware& hardware) {
  constexpr std::size_t kMaxFunctions = 16384;
  constexpr std::size_t kMaxGpus = 1024;
  json.Field("cards", hardware.cards);
  json.Field("pci", hardware.pci);
  json.Field("gpu_direct", hardware.gpu_direct);
  json.Field("qos", hardware.qos);
  if (hardware.pci && (hardware.pci->size() > kMaxFunctions || hardware.Gpus().size() > kMaxGpus)) {
    json.Refuse("has more than 16384 PCI functions, or more than 1024 GPUs");
  }
}

}  // namespace portcap::hardware
