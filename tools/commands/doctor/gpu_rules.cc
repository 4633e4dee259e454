// Whether the cards can reach the GPUs' memory, and by a short way.

#include <fmt/core.h>

#include <algorithm>

#include "portcap/capabilities/without_cm.h"
#include "portcap/tools/commands/doctor/rules.h"
#include "portcap/tools/common/words.h"
#include "portcap/tools/hardware/affinity.h"

namespace portcap::doctor {
namespace {

using hardware::Affinity;

constexpr std::size_t kAddressesNamed = 8;

std::string SomeOf(const std::set<std::string>& addresses) {
  return cli::Some(std::vector(addresses.begin(), addresses.end()), kAddressesNamed);
}

// Only traffic that could turn round in a switch has a way to lose.
void CheckPeerToPeer(const HostFacts& subject, const Roles& roles, Report& report) {
  const hardware::Hardware& hardware = subject.facts.hardware;
  std::set<std::string> redirecting;
  std::set<std::string> translated;
  bool unread = false;
  for (const hardware::PciFunction* gpu : hardware.Gpus()) {
    for (const Port* port : roles.ActivePorts(Role::kCompute)) {
      const hardware::PciFunction* card = hardware.FunctionOf(*port);
      if (card == nullptr || !AvoidsCpu(DistanceBetween(*gpu, *card))) continue;
      if (card->iommu_translates == true) translated.insert(card->address);
      for (const std::string& address : BridgesBetween(*gpu, *card)) {
        const hardware::PciFunction* bridge = hardware.FunctionAt(address);
        unread = unread || bridge == nullptr || !bridge->acs_redirects;
        if (bridge != nullptr && bridge->acs_redirects == true) redirecting.insert(address);
      }
    }
  }
  if (unread) report.Skip("ACS between GPUs and cards", "only root can read the bridges' settings");
  if (!redirecting.empty()) {
    std::vector<std::string> commands;
    commands.reserve(redirecting.size());
    for (const std::string& address : redirecting) {
      commands.push_back(fmt::format("setpci -s {} ECAP_ACS+6.w=0", ShellQuote(address)));
    }
    report.Add({.id = Id::kAcsRedirects,
                .severity = Severity::kWarning,
                .cause = "ACS sends traffic between GPUs and cards up to the CPU, so GPUDirect "
                         "RDMA is slow or fails",
                .evidence = {"it is on at " + SomeOf(redirecting)},
                .advice = "unless guests need its isolation, turn it off in the BIOS, or for now",
                .command = Join(commands, " && ")});
  }
  if (!translated.empty()) {
    report.Add({.id = Id::kIommuTranslates,
                .severity = Severity::kNote,
                .cause = "the IOMMU translates for cards that share a switch with a GPU, which on "
                         "many hosts breaks GPUDirect RDMA",
                .evidence = {"it does so for " + SomeOf(translated)},
                .advice = "if transfers from GPU memory fail or hang, boot with iommu=pt"});
  }
}

void CheckDistances(const Facts& facts, const std::vector<Affinity>& affinities, Report& report) {
  if (IsTopologyHidden(affinities)) {
    if (facts.variables && facts.variables->values.contains("NCCL_TOPO_FILE")) return;
    return report.Add(
        {.id = Id::kTopologyHidden,
         .severity = Severity::kNote,
         .cause = "the PCI topology puts no card nearer to one GPU than to another, as in many "
                  "virtual machines",
         .advice = "give NCCL the provider's description of the host, with NCCL_TOPO_FILE"});
  }
  const auto is_near = [](const Affinity& each) {
    return each.port != nullptr && AvoidsCpu(each.distance);
  };
  // Where most have a card beside them, the others have lost theirs. A container gets only some.
  const bool lost = 2 * static_cast<std::size_t>(std::ranges::count_if(affinities, is_near)) >
                        affinities.size() &&
                    !facts.InContainer();
  std::vector<std::string> far;
  for (const Affinity& each : affinities) {
    if (each.port == nullptr || is_near(each) ||
        (!lost && each.distance != hardware::Distance::kSockets))
      continue;
    far.push_back(fmt::format("GPU {} is nearest to {} ({})", each.gpu->address, each.port->Name(),
                              NameOf(each.distance)));
  }
  if (far.empty()) return;
  report.Add(
      {.id = Id::kGpuFar,
       .severity = WarningIf(lost),
       .cause = fmt::format("for {} of {}, no active compute port is {}", far.size(),
                            cli::Counted(affinities.size(), "GPU"),
                            lost ? "on the same PCIe switch" : "on the same NUMA node"),
       .evidence = far,
       .advice = lost ? "look for the card that is absent or down; see `portcap topo`"
                      : "expect less bandwidth from those; `portcap topo` shows the distances"});
}

// A GPU lowers its link's speed while it is idle, but keeps its lanes.
void CheckGpuLinks(const std::vector<Affinity>& affinities, Report& report) {
  constexpr int kFewestByDesign = 8;
  int most = kFewestByDesign;
  for (const Affinity& each : affinities)
    most = std::max(most, each.gpu->link ? each.gpu->link->lanes : 0);
  for (const Affinity& each : affinities) {
    const hardware::PciFunction& gpu = *each.gpu;
    if (!gpu.link || !gpu.best_link || gpu.link->lanes >= std::min(most, gpu.best_link->lanes))
      continue;
    report.Add({.id = Id::kPcieLink,
                .severity = Severity::kWarning,
                .cause = fmt::format("the PCIe link of GPU {} has {} of its {} lanes", gpu.address,
                                     gpu.link->lanes, gpu.best_link->lanes),
                .advice = "reseat the GPU and its riser"});
  }
}

void CheckGpuDirect(const HostFacts& subject, Report& report) {
  constexpr cli::Version kFirstWithPeermem{470, 0};
  const Facts& facts = subject.facts;
  const std::optional<hardware::GpuDirect>& direct = facts.hardware.gpu_direct;
  if (!direct) return SkipFor(facts, "gpu_direct", "peer memory and dma-buf", report);
  const bool nvidia = facts.hardware.Gpus().front()->vendor == hardware::kNvidia;
  if (direct->peer_memory == "nv_peer_mem" &&
      cli::Version::Parse(direct->driver_version.value_or("")) >= kFirstWithPeermem) {
    return report.Add({.id = Id::kGpuDirect,
                       .severity = Severity::kNote,
                       .cause = "the old module nv_peer_mem is loaded, though this driver comes "
                                "with nvidia_peermem, which some libraries insist on",
                       .advice = "remove the package of nv_peer_mem, and load nvidia_peermem"});
  }
  if (direct->peer_memory || direct->dma_buf == true) return;
  if (std::ranges::any_of(subject.host.table.ports, OffersSrd)) {
    return report.Skip("peer memory", "EFA's driver may reach the GPUs without a module for it");
  }
  const bool can_load = nvidia && !facts.InContainer();
  report.Add(
      {.id = Id::kGpuDirect,
       .severity = WarningIf(direct->dma_buf == false && !facts.hardware.Gpus().front()->IsVga()),
       .cause = fmt::format(
           "no peer-memory module is loaded, and dma-buf {}, so registering a GPU's memory {}",
           direct->dma_buf ? "is not available" : "may not be available",
           direct->dma_buf ? "fails" : "may fail"),
       .advice = nvidia ? "on the host, use NVIDIA's open driver on Linux 5.12 or later, or load "
                          "nvidia_peermem"
                        : "on the host, use Linux 5.12 or later",
       .command = can_load ? "modprobe nvidia_peermem" : ""});
}

}  // namespace

void CheckGpus(const HostFacts& subject, const Roles& roles, Report& report) {
  const std::vector<Affinity> affinities = AffinitiesOf(subject.facts.hardware, roles);
  if (std::ranges::none_of(affinities, [](const Affinity& each) { return each.port != nullptr; }))
    return;
  CheckDistances(subject.facts, affinities, report);
  CheckGpuLinks(affinities, report);
  CheckPeerToPeer(subject, roles, report);
  CheckGpuDirect(subject, report);
  report.Skip("NVLink, and the GPUs' own health", "use their vendor's tools");
}

}  // namespace portcap::doctor
