// The cards on the PCI bus: whether each has its RDMA device, and a link that carries its ports.

#include <fmt/core.h>

#include <algorithm>

#include "portcap/capabilities/without_cm.h"
#include "portcap/tools/commands/doctor/rules.h"
#include "portcap/tools/common/words.h"

namespace portcap::doctor {
namespace {

using hardware::Hardware;
using hardware::PcieLink;
using hardware::PciFunction;

bool IsPlainlyMeantForRdma(const HostFacts& subject, const PciFunction& card) {
  return card.IsMadeForRdma() ||
         std::ranges::any_of(subject.host.table.ports, [&](const Port& port) {
           const PciFunction* other = subject.facts.hardware.FunctionOf(port);
           return other != nullptr && other->Model() == card.Model();
         });
}

void ReportWithoutDevice(const HostFacts& subject, const PciFunction& card, Report& report) {
  const bool grave = IsPlainlyMeantForRdma(subject, card) || subject.host.table.ports.empty();
  Finding finding{
      .id = Id::kCardWithoutDevice,
      .severity = grave ? Severity::kError : Severity::kNote,
      .cause = fmt::format("the card at {} ({}) has no RDMA device", card.address, card.Model())};
  // A module that is built into the kernel may not show, but then it has made other devices.
  const auto has_same_driver = [&](const Port& port) {
    const PciFunction* other = subject.facts.hardware.FunctionOf(port);
    return other != nullptr && other->driver == card.driver;
  };
  const bool lacks_module =
      card.missing_module && std::ranges::none_of(subject.host.table.ports, has_same_driver);
  if (!card.driver || card.driver->empty()) {
    finding.cause += ", and no driver";
    finding.advice = "install its driver; if that is loaded, dmesg says why it refused the card";
  } else if (lacks_module && !subject.facts.InContainer()) {
    finding.cause += fmt::format(", since {} is not loaded", *card.missing_module);
    finding.advice = "load it";
    finding.command = "modprobe " + ShellQuote(*card.missing_module);
  } else {
    finding.cause += fmt::format(", though {} drives it", *card.driver);
    finding.advice = "its firmware may be too old or have RDMA off; see what the driver said";
    finding.command = fmt::format("dmesg | grep -F {}", ShellQuote(card.address));
  }
  report.Add(std::move(finding));
}

// SDR, DDR and QDR are named by the rate of their 8b/10b signal.
double DataRate(const Port& port) {
  const std::string lanes = port.Has(Cap::kTechIb) ? port.lanes.value_or("") : "";
  const bool coded = lanes.ends_with(" SDR") || lanes.ends_with(" DDR") || lanes.ends_with(" QDR");
  return port.rate_gbps.value_or(0) * (coded ? 0.8 : 1);
}

// The card's own link, or a worse one above it that has trained far below its best.
const PciFunction& Narrowest(const Hardware& hardware, const PciFunction& card) {
  constexpr int kQemu = 0x1b36;  // Its bridges make their links up.
  const PciFunction* narrowest = &card;
  for (const std::string& address : card.upstream) {
    const PciFunction* bridge = hardware.FunctionAt(address);
    if (bridge == nullptr || bridge->vendor == kQemu || !bridge->link || !bridge->best_link)
      continue;
    const PcieLink& link = *bridge->link;
    const bool degraded =
        link.lanes < bridge->best_link->lanes || 2 * link.transfers < bridge->best_link->transfers;
    if (degraded && link.Gbps() < narrowest->link->Gbps()) narrowest = bridge;
  }
  return *narrowest;
}

// A Socket Direct card has a device in each of two slots, which share its ports.
bool SpansSlots(const HostFacts& subject, const Port& port) {
  const Hardware& hardware = subject.facts.hardware;
  const std::optional<Guid> card = hardware.CardOf(port).system_guid;
  return card && std::ranges::any_of(subject.host.table.ports, [&](const Port& other) {
           const PciFunction* function = hardware.FunctionOf(other);
           return function != nullptr && !function->physical_function &&
                  hardware.CardOf(other).system_guid == card &&
                  function->Slot() != hardware.FunctionOf(port)->Slot();
         });
}

// `ports` are the active ones of one slot.
void CheckLink(const HostFacts& subject, const std::vector<const Port*>& ports, Report& report) {
  const Port& first = *ports.front();
  const PciFunction& card = *subject.facts.hardware.FunctionOf(first);
  const PciFunction& narrowest = Narrowest(subject.facts.hardware, card);
  const PcieLink link = *narrowest.link;
  const PcieLink best = narrowest.best_link.value_or(link);
  double fastest = 0;
  double total = 0;
  for (const Port* port : ports) {
    fastest = std::max(fastest, DataRate(*port));
    total += DataRate(*port);
  }
  const bool degraded = link.Gbps() < best.Gbps();
  const bool too_slow = link.Gbps() < total && (degraded || !SpansSlots(subject, first));
  if (!too_slow && link.lanes >= best.lanes) return;

  Finding finding{
      .id = Id::kPcieLink,
      // Many cards have a second port only for when the first fails.
      .severity = WarningIf(too_slow && (degraded || link.Gbps() < fastest)),
      .port = first.Name(),
      .cause = fmt::format("the PCIe link of {} is {}, which carries {:.0f} Gb/s; that is {} for "
                           "its {:g} Gb/s of ports",
                           first.device.name, link.Text(), link.Gbps(),
                           too_slow ? "too little" : "still enough", total),
      .evidence = {fmt::format("the {} at {} can do {}", &narrowest == &card ? "card" : "bridge",
                               narrowest.address, best.Text())},
      .advice = degraded ? "reseat the card and its riser, check the slot's settings in the BIOS, "
                           "or use a better slot"
                         : "expect no more than that from the card"};
  report.Add(std::move(finding));
}

void CheckLinks(const HostFacts& subject, const Roles& roles, Report& report) {
  std::map<std::string, std::vector<const Port*>> slots;
  std::vector<std::string> unknown;
  for (const Port& port : subject.host.table.ports) {
    const Role role = roles.Of(port);
    if (!IsActive(port) || role == Role::kSpare || role == Role::kSwitchManagement) continue;
    const PciFunction* function = subject.facts.hardware.FunctionOf(port);
    // Behind a hypervisor, EFA's link is made up.
    if (function != nullptr && function->link && !function->physical_function && !OffersSrd(port)) {
      slots[function->Slot()].push_back(&port);
    } else if (port.device.pci_address) {
      unknown.push_back(port.Name());
    }
  }
  for (const auto& [slot, ports] : slots) CheckLink(subject, ports, report);
  if (!unknown.empty()) {
    report.Skip("the PCIe link of " + cli::Some(unknown, 2), "a virtual function has none to show");
  }
}

}  // namespace

std::vector<const PciFunction*> CardsWithoutDevice(const HostFacts& subject) {
  const Facts& facts = subject.facts;
  std::vector<const PciFunction*> cards;
  if (!facts.hardware.pci || facts.HasExclusiveDevices() || !subject.host.table.unread.empty())
    return cards;
  for (const auto& [address, card] : *facts.hardware.pci) {
    if (card.physical_function || card.driver == "vfio-pci") continue;
    const bool could =
        card.IsEthernet() && (card.vendor == hardware::kMellanox ||
                              (card.missing_module && subject.host.table.ports.empty()));
    if (!could && !IsPlainlyMeantForRdma(subject, card)) continue;
    const auto serves = [&, &card = card](const Port& port) {
      const PciFunction* other = facts.hardware.FunctionOf(port);
      if (other == nullptr || other->Slot() != card.Slot()) return false;
      // A bond's device stands for both functions, and a container cannot see the bond. Chelsio's
      // device is on a function of another model.
      return other == &card || other->Model() != card.Model() ||
             (card.IsEthernet() && (hardware::IsBonded(subject.host, port) || facts.InContainer()));
    };
    if (std::ranges::none_of(subject.host.table.ports, serves)) cards.push_back(&card);
  }
  return cards;
}

void CheckCards(const HostFacts& subject, const Roles& roles, Report& report) {
  const Facts& facts = subject.facts;
  if (!facts.hardware.pci) {
    return SkipFor(facts, "pci", "PCIe links, ACS, GPUs, and cards without an RDMA device", report);
  }
  if (facts.HasExclusiveDevices()) {
    report.Skip("cards without an RDMA device", "their devices may be in other network namespaces");
  }
  for (const PciFunction* card : CardsWithoutDevice(subject))
    ReportWithoutDevice(subject, *card, report);
  CheckLinks(subject, roles, report);
}

}  // namespace portcap::doctor
