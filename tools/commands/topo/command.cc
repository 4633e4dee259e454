#include "portcap/tools/commands/topo/command.h"

#include <fmt/core.h>

#include "portcap/base/printable.h"
#include "portcap/tools/commands/doctor/host_facts.h"
#include "portcap/tools/common/table.h"
#include "portcap/tools/hardware/affinity.h"

namespace portcap::cli {
namespace {

using hardware::Affinity;
using hardware::Distance;
using hardware::PciFunction;

struct PortRow {
  const Port* port = nullptr;
  hardware::Role role{};
  std::string why;
  std::optional<hardware::PcieLink> link;
  std::vector<std::optional<Distance>> distances;  // To each GPU.
};

struct GpuRow : Affinity {};

std::vector<PortRow> RowsOf(const doctor::HostFacts& subject, const hardware::Roles& roles) {
  const hardware::Hardware& hardware = subject.facts.hardware;
  std::vector<PortRow> rows;
  for (const Port& port : subject.host.table.ports) {
    const PciFunction* card = hardware.FunctionOf(port);
    PortRow& row = rows.emplace_back(PortRow{&port, roles.Of(port), roles.Why(port)});
    if (card != nullptr) row.link = card->link;
    for (const PciFunction* gpu : hardware.Gpus()) {
      row.distances.push_back(card != nullptr ? std::optional(DistanceBetween(*gpu, *card))
                                              : std::nullopt);
    }
  }
  return rows;
}

void Describe(Json& json, PortRow& row) {
  json.Derived("name", row.port->Name());
  json.Field("role", row.role);
  json.Derived("why", row.why.empty() ? std::nullopt : std::optional(row.why));
  json.Derived("pci_address", row.port->device.pci_address);
  json.Derived("numa_node", row.port->device.numa_node);
  json.Field("link", row.link);
  json.Field("distances", row.distances);
}

void Describe(Json& json, GpuRow& row) {
  json.Derived("pci_address", row.gpu->address);
  json.Derived("numa_node", row.gpu->numa_node);
  json.Derived("port", row.port != nullptr ? std::optional(row.port->Name()) : std::nullopt);
  json.Derived("distance", row.port != nullptr ? std::optional(row.distance) : std::nullopt);
}

std::string NodeText(const std::optional<int>& node) { return node ? std::to_string(*node) : "-"; }

std::string RenderPorts(const std::vector<PortRow>& rows, std::size_t gpus) {
  std::vector<std::string> heading{"PORT", "ROLE", "RATE", "PCIE", "NUMA"};
  for (std::size_t i = 0; i < gpus; ++i) heading.push_back(fmt::format("GPU{}", i));
  Table table;
  table.AddHeading(heading);
  for (const auto& [port, role, why, link, distances] : rows) {
    const std::string rate = !IsActive(*port)  ? "down"
                             : port->rate_gbps ? fmt::format("{:g}G", *port->rate_gbps)
                                               : "?";
    std::vector<Table::Cell> cells{port->Name(),
                                   NameOf(role),
                                   {rate, IsActive(*port) ? Colour::kNone : Colour::kRed},
                                   link ? link->Text() : "-",
                                   NodeText(port->device.numa_node)};
    for (const std::optional<Distance>& distance : distances) {
      cells.emplace_back(std::string(distance ? NameOf(*distance) : "-"),
                         distance && AvoidsCpu(*distance) ? Colour::kGreen : Colour::kNone);
    }
    table.AddRow(std::move(cells));
  }
  return table.Render();
}

std::string RenderGpus(const std::vector<GpuRow>& rows,
                       const std::optional<hardware::GpuDirect>& direct) {
  Table table;
  table.AddHeading({"GPU", "ADDRESS", "NUMA", "USE", "DISTANCE"});
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const auto& [gpu, port, distance] = rows[i];
    table.AddRow({fmt::format("GPU{}", i), gpu->address, NodeText(gpu->numa_node),
                  port != nullptr ? port->Name() : "-", port != nullptr ? NameOf(distance) : "-"});
  }
  std::string text = "\n" + table.Render() + "\n";
  if (direct) {
    text += fmt::format("peer memory: {}; dma-buf: {}\n",
                        Printable(direct->peer_memory.value_or("none")),
                        !direct->dma_buf   ? "unknown"
                        : *direct->dma_buf ? "yes"
                                           : "no");
  }
  return text +
         "PIX one switch, PXB several, PHB a host bridge, NODE several, SYS between NUMA nodes\n";
}

}  // namespace

Result<Exit> Run(const TopoCommand& command, bool json) {
  const doctor::HostFacts subject =
      PORTCAP_TRY(doctor::LoadHostFacts(command.host, {.health = false}));
  const hardware::Hardware& hardware = subject.facts.hardware;
  const hardware::Roles roles(subject.host, hardware);
  std::vector<PortRow> ports = RowsOf(subject, roles);
  std::vector<GpuRow> gpus;
  for (const Affinity& affinity : AffinitiesOf(hardware, roles)) gpus.push_back({affinity});

  if (!hardware.pci) {
    const auto& unknown = subject.facts.unknown;
    Note("the GPUs are not known: " +
         (unknown.contains("pci") ? unknown.at("pci") : "the snapshot does not hold them"));
  }
  if (json) {
    PORTCAP_TRY(PrintJson([&](Json& document) {
      document.Field("ports", ports);
      document.Derived("gpus", hardware.pci ? std::optional(gpus) : std::nullopt);
      document.Derived("gpu_direct", hardware.gpu_direct);
    }));
  } else {
    PORTCAP_TRY(Print(RenderPorts(ports, gpus.size()) +
                      (gpus.empty() ? "" : RenderGpus(gpus, hardware.gpu_direct))));
  }
  return Exit::kDone;
}

}  // namespace portcap::cli
