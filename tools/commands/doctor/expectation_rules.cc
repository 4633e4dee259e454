// Whether the host has what its operator expects, or what a good host has.

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "portcap/tools/commands/doctor/rules.h"
#include "portcap/tools/common/reach.h"
#include "portcap/tools/common/words.h"

namespace portcap::doctor {
namespace {

// Empty if the port counts.
std::string WhyNotCounted(const Port& port, const Roles& roles, const Expectation& expected) {
  if (!IsActive(port)) return StateText(port);
  if (expected.role && roles.Of(port) != *expected.role) {
    return fmt::format("{} has the role {}", port.Name(), NameOf(roles.Of(port)));
  }
  if (port.rate_gbps.value_or(0) >= expected.rate_gbps) return "";
  return port.rate_gbps ? fmt::format("{} runs at {:g} Gb/s", port.Name(), *port.rate_gbps)
                        : port.Name() + " has no known rate";
}

void CheckExpected(const PortTable& table, const Roles& roles, const Expectation& expected,
                   Report& report) {
  std::vector<std::string> uncounted;
  for (const Port& port : table.ports) {
    const std::string why = WhyNotCounted(port, roles, expected);
    if (!why.empty()) uncounted.push_back(why);
  }
  const std::size_t found = table.ports.size() - uncounted.size();
  if (found >= expected.ports) return;
  report.Add(
      {.id = Id::kTooFewPorts,
       .severity = Severity::kError,
       .cause = fmt::format(
           "found {} of the {} expected{}{}, among {}", cli::Counted(found, "active port"),
           expected.ports, expected.role ? fmt::format(" for {}", NameOf(*expected.role)) : "",
           expected.rate_gbps > 0 ? fmt::format(" at {:g} Gb/s", expected.rate_gbps) : "",
           cli::Counted(table.ports.size(), "port")),
       .evidence = uncounted,
       .advice = "mend the idle and slow ports; for an absent one, see lspci and dmesg"});
}

// One for each role, and for each rate that its ports have.
std::vector<Expectation> ExpectationsFrom(const HostFacts& reference) {
  const Roles roles(reference.host, reference.facts.hardware);
  std::vector<Expectation> expectations;
  for (const auto& [role, name] : NamesOf(Role{})) {
    if (role == Role::kSpare) continue;
    std::map<double, std::uint32_t, std::greater<>> by_rate;
    for (const Port* port : roles.ActivePorts(role)) ++by_rate[port->rate_gbps.value_or(0)];
    std::uint32_t ports = 0;
    for (const auto& [rate, count] : by_rate) expectations.push_back({role, ports += count, rate});
  }
  return expectations;
}

// What should be the same on hosts of one build. Names and addresses may differ.
using Inventory = std::map<std::string, std::set<std::string>>;

Inventory InventoryOf(const HostFacts& subject) {
  const hardware::Hardware& hardware = subject.facts.hardware;
  const Roles roles(subject.host, hardware);
  Inventory inventory;
  for (const Port& port : subject.host.table.ports) {
    if (!IsActive(port) || roles.Of(port) == Role::kSpare) continue;
    const auto add = [&](std::string_view what, const std::string& value) {
      if (!value.empty())
        inventory[fmt::format("the {} of the {} ports", what, NameOf(roles.Of(port)))].insert(
            value);
    };
    const hardware::PciFunction* function = hardware.FunctionOf(port);
    add("transport", std::string(cli::TransportOf(port)));
    add("firmware", port.device.firmware.value_or(""));
    add("MTU", port.mtu ? std::to_string(*port.mtu) : "");
    add("PCIe link", function != nullptr && function->link ? function->link->Text() : "");
    add("quality of service", QosText(hardware.QosOf(port)));
  }
  if (hardware.pci) inventory["the number of GPUs"] = {std::to_string(hardware.Gpus().size())};
  if (const auto& direct = hardware.gpu_direct) {
    inventory["the peer-memory module"] = {direct->peer_memory.value_or("none")};
  }
  return inventory;
}

void CheckLikeness(const HostFacts& subject, const HostFacts& reference, Report& report) {
  const auto text = [](const std::set<std::string>& values) {
    return Join(std::vector(values.begin(), values.end()), " or ");
  };
  const Inventory wanted = InventoryOf(reference);
  for (const auto& [what, own] : InventoryOf(subject)) {
    if (!wanted.contains(what) || std::ranges::includes(wanted.at(what), own)) continue;
    report.Add(
        {.id = Id::kUnlikeReference,
         .severity = Severity::kWarning,
         .cause = fmt::format("{} is {} here, and {} on {}", what, text(own), text(wanted.at(what)),
                              reference.host.name.value_or("the good host")),
         .advice = "make the hosts alike; `portcap compare` lists all that differs"});
  }
}

}  // namespace

std::optional<Expectation> Expectation::Parse(std::string_view text) {
  const std::vector<std::string_view> sides = Split(text, '=');
  if (sides.size() != 2) return std::nullopt;
  std::string name = cli::Lower(Trim(sides[0]));
  std::ranges::replace(name, '-', '_');
  const std::vector<std::string_view> numbers = Split(Trim(sides[1]), '@');
  if (numbers.empty() || numbers.size() > 2) return std::nullopt;

  const std::optional<std::uint16_t> ports = ParseDigits<std::uint16_t>(numbers[0], 10);
  Expectation expected{.role = FromName<Role>(name), .ports = ports.value_or(0)};
  if (!ports || (!expected.role && name != "all")) return std::nullopt;
  if (numbers.size() == 1) return expected;
  const char* begin = numbers[1].data();
  const char* end = begin + numbers[1].size();
  const char* stop = std::from_chars(begin, end, expected.rate_gbps, std::chars_format::fixed).ptr;
  const std::string unit = cli::Lower(std::string_view(stop, end));
  const bool in_gbps = unit.empty() || unit == "g" || unit == "gbps" || unit == "gb/s";
  const bool is_rate = in_gbps && expected.rate_gbps > 0 && std::isfinite(expected.rate_gbps);
  return is_rate ? std::optional(expected) : std::nullopt;
}

void CheckExpectations(const HostFacts& subject, const Roles& roles, const Question& question,
                       Report& report) {
  const PortTable& table = subject.host.table;
  for (const Expectation& expected : question.expected)
    CheckExpected(table, roles, expected, report);
  if (question.reference) {
    for (const Expectation& expected : ExpectationsFrom(*question.reference)) {
      CheckExpected(table, roles, expected, report);
    }
    CheckLikeness(subject, *question.reference, report);
  } else if (question.expected.empty() && !table.ports.empty()) {
    report.Skip("whether a card is absent, or all are slow", "give --expect or --like");
  }
}

}  // namespace portcap::doctor
