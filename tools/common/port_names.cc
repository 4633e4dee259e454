#include "portcap/tools/common/port_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "portcap/tools/common/words.h"

namespace portcap::cli {
namespace {

std::vector<std::string> SpellingsOf(const Port& port) {
  std::vector<std::string> spellings = port.netdevs;
  spellings.insert(spellings.end(), {port.device.name, port.Name(),
                                     fmt::format("{}:{}", port.device.name, port.number)});
  return spellings;
}

// Its ports are not known, so any of them counts.
bool IsNamed(const UnreadDevice& device, std::string_view name) {
  return Lower(name.substr(0, name.find_first_of("/:"))) == Lower(device.name);
}

std::vector<const Port*> PortsNamed(const PortTable& table, std::string_view name) {
  std::vector<const Port*> exact;
  std::vector<const Port*> loose;
  for (const Port& port : table.ports) {
    if (std::ranges::count(SpellingsOf(port), name) > 0) exact.push_back(&port);
    if (cli::IsNamed(port, name)) loose.push_back(&port);
  }
  return exact.empty() ? loose : exact;
}

Error NoSuchPort(const PortTable& table, std::string_view name) {
  constexpr std::size_t kMaxNames = 12;
  std::vector<std::string> names(table.ports.size());
  std::ranges::transform(table.ports, names.begin(), &Port::Name);
  return {
      .code = ErrorCode::kInvalidArgument,
      .cause = fmt::format("\"{}\" is not an RDMA device, a port or its netdev", name),
      .remedy = names.empty() ? "there are no ports" : "the ports are " + Some(names, kMaxNames)};
}

}  // namespace

bool IsNamed(const Port& port, std::string_view name) {
  return std::ranges::count(SpellingsOf(port), Lower(Trim(name)), Lower) > 0;
}

Result<PortTable> SelectPorts(PortTable table, std::span<const std::string> names) {
  if (names.empty()) return table;
  std::set<std::string> chosen;
  for (const std::string& name : names) {
    const bool unread = std::ranges::any_of(
        table.unread, [&](const UnreadDevice& device) { return IsNamed(device, name); });
    const std::vector<const Port*> ports = PortsNamed(table, name);
    if (ports.empty() && !unread) return NoSuchPort(table, name);
    for (const Port* port : ports) chosen.insert(port->Name());
  }
  std::erase_if(table.ports, [&](const Port& port) { return !chosen.contains(port.Name()); });
  std::erase_if(table.unread, [&](const UnreadDevice& device) {
    return std::ranges::none_of(names, [&](const auto& name) { return IsNamed(device, name); });
  });
  return table;
}

}  // namespace portcap::cli
