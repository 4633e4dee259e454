#include "portcap/tools/commands/metrics/command.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "portcap/base/printable.h"
#include "portcap/tools/commands/doctor/host_facts.h"
#include "portcap/tools/common/output.h"
#include "portcap/tools/hardware/affinity.h"

namespace portcap::cli {
namespace {

using Labels = std::map<std::string, std::string>;

// One value for each set of labels, since Prometheus refuses a file that repeats one.
struct Gauge {
  std::string name;
  std::string help;
  std::map<Labels, double> samples;
};

struct Sample {
  Labels labels;
  double value = 0;
};

void Describe(Json& json, Sample& sample) {
  json.Field("labels", sample.labels);
  json.Field("value", sample.value);
}

void Describe(Json& json, Gauge& gauge) {
  std::vector<Sample> samples;
  samples.reserve(gauge.samples.size());
  for (const auto& [labels, value] : gauge.samples) samples.push_back({labels, value});
  json.Field("name", gauge.name);
  json.Field("help", gauge.help);
  json.Field("samples", samples);
}

// "device" and "port" are as node_exporter has them, so that a query can join the two.
Labels LabelsOf(const Port* port, Labels more = {}) {
  more["device"] = port != nullptr ? port->device.name : "";
  more["port"] = port != nullptr ? std::to_string(port->number) : "";
  return more;
}

std::vector<Gauge> PortGauges(const doctor::HostFacts& subject) {
  constexpr double kBytesPerGigabit = 125e6;
  const hardware::Hardware& hardware = subject.facts.hardware;
  const hardware::Roles roles(subject.host, hardware);
  Gauge info{"port_info", "What a port is, and what it is there for. Always 1."};
  Gauge capability{"port_capability",
                   "Whether a port has a capability. Absent if that is unknown."};
  Gauge pcie{"port_pcie_bytes_per_second",
             "What the PCIe link of a port's card carries, in each direction."};
  Gauge active{"active_ports", "The active ports of a role."};
  Gauge gpu_info{"gpu_info", "The port that a GPU should use, and its distance. Always 1."};
  for (const Port& port : subject.host.table.ports) {
    info.samples[LabelsOf(&port, {{"protocol", std::string(NameOf(port.protocol))},
                                  {"role", std::string(NameOf(roles.Of(port)))},
                                  {"netdev", port.netdev.value_or("")},
                                  {"pci_address", port.device.pci_address.value_or("")}})] = 1;
    for (const auto& [cap, name] : NamesOf(Cap{})) {
      if (const std::optional<bool> has = port.caps.Get(cap)) {
        capability.samples[LabelsOf(&port, {{"capability", std::string(name)}})] = *has ? 1 : 0;
      }
    }
    if (const auto* card = hardware.FunctionOf(port); card != nullptr && card->link) {
      pcie.samples[LabelsOf(&port)] = std::round(card->link->Gbps() * kBytesPerGigabit);
    }
  }
  for (const auto& [role, name] : NamesOf(hardware::Role{})) {
    active.samples[{{"role", std::string(name)}}] =
        static_cast<double>(roles.ActivePorts(role).size());
  }
  for (const auto& [gpu, port, distance] : AffinitiesOf(hardware, roles)) {
    gpu_info.samples[LabelsOf(
        port, {{"pci_address", gpu->address},
               {"distance", port != nullptr ? std::string(NameOf(distance)) : ""}})] = 1;
  }
  return {info, capability, pcie, active, gpu_info};
}

std::vector<Gauge> FindingGauges(const PortTable& table, const doctor::Report& report) {
  Gauge each{"finding", "A finding of portcap doctor, for each port that it is about. Always 1."};
  Gauge all{"findings", "The findings of a severity."};
  for (const auto& [severity, name] : NamesOf(Severity{})) {
    all.samples[{{"severity", std::string(name)}}] = static_cast<double>(
        std::ranges::count(report.findings, severity, &doctor::Finding::severity));
  }
  for (const doctor::Finding& finding : report.findings) {
    const Labels labels{{"id", std::string(NameOf(finding.id))},
                        {"severity", std::string(NameOf(finding.severity))}};
    if (!finding.port) each.samples[LabelsOf(nullptr, labels)] = 1;
    for (const std::string& name : finding.Ports())
      each.samples[LabelsOf(FindPort(table, name), labels)] = 1;
  }
  return {each, all};
}

std::string Quoted(std::string_view value) {
  std::string quoted = "\"";
  for (const char c : Printable(value)) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

std::string Render(const std::vector<Gauge>& gauges) {
  std::string text;
  for (const auto& [name, help, samples] : gauges) {
    if (!samples.empty()) text += fmt::format("# HELP {0} {1}\n# TYPE {0} gauge\n", name, help);
    for (const auto& [labels, value] : samples) {
      std::vector<std::string> pairs;
      pairs.reserve(labels.size());
      for (const auto& [key, content] : labels) pairs.push_back(key + "=" + Quoted(content));
      text += fmt::format("{}{{{}}} {}\n", name, Join(pairs, ","), value);
    }
  }
  return text;
}

}  // namespace

Result<Exit> Run(const MetricsCommand& command, bool json) {
  const doctor::Question question = PORTCAP_TRY(QuestionFrom(command.expected));
  const doctor::HostFacts subject = PORTCAP_TRY(doctor::LoadHostFacts(command.host));
  std::vector<Gauge> gauges = PortGauges(subject);
  std::ranges::move(FindingGauges(subject.host.table, Diagnose(subject, question)),
                    std::back_inserter(gauges));
  for (Gauge& gauge : gauges) gauge.name.insert(0, "portcap_");

  const std::string file = command.output.value_or("-");
  if (!json || file != "-") PORTCAP_TRY(WriteOutput(file, Render(gauges)));
  if (json) PORTCAP_TRY(PrintJson([&](Json& document) { document.Field("metrics", gauges); }));
  return Exit::kDone;
}

}  // namespace portcap::cli
