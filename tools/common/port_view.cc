#include "portcap/tools/common/port_view.h"

#include <fmt/core.h>

#include <map>

#include "portcap/base/text.h"
#include "portcap/tools/common/table.h"

namespace portcap::cli {
namespace {

// "?" for what could not be read, and "-" for what does not apply.
template <typename T>
std::string Show(const Port& port, const std::string& key, const std::optional<T>& value,
                 std::string_view unit = "") {
  if (value) return fmt::format("{}{}", *value, unit);
  return port.unknown.contains(key) ? "?" : "-";
}

Table::Cell StateCell(const Port& port) {
  if (port.device.timed_out) return {"timed out", Colour::kRed};
  if (!port.state) return "?";
  return {std::string(NameOf(*port.state)), IsActive(port)                   ? Colour::kGreen
                                            : port.state == PortState::kDown ? Colour::kRed
                                                                             : Colour::kYellow};
}

std::string ProtocolText(const Port& port) {
  return fmt::format("{}{}", TitleOf(port.protocol), port.inferred ? "*" : "");
}

std::string CapsText(const Port& port, std::span<const Cap> caps) {
  std::vector<std::string> names;
  for (const Cap cap : caps) {
    if (port.Has(cap)) names.emplace_back(NameOf(cap));
  }
  if (names.empty()) return port.caps == Caps() ? "?" : "-";
  return Join(names, " ");
}

std::string FirstNetdev(const Port& port) {
  if (port.netdevs.empty()) return Show(port, "netdevs", port.netdev);
  const std::size_t more = port.netdevs.size() - 1;
  return port.netdevs.front() + (more > 0 ? fmt::format(" +{}", more) : "");
}

std::string NetdevsText(const Port& port, std::span<const Link> links) {
  std::vector<std::string> names;
  for (const std::string& name : port.netdevs) {
    const Link* link = FindLink(links, name);
    names.push_back(link == nullptr || link->mtu == 0
                        ? name
                        : fmt::format("{} ({}MTU {})", name, link->up ? "" : "down, ", link->mtu));
  }
  return names.empty() ? FirstNetdev(port) : Join(names, ", ");
}

void AddLinkRows(Table& table, const Port& port) {
  table.AddRow(
      {"protocol", fmt::format("{}{}, link layer {}", TitleOf(port.protocol),
                               port.inferred ? " (inferred)" : "", NameOf(port.link_layer))});
  Table::Cell state = StateCell(port);
  if (port.physical_state) state.text += fmt::format(" ({})", NameOf(*port.physical_state));
  table.AddRow({"state", state});
  table.AddRow({"rate", Show(port, "rate_gbps", port.rate_gbps, " Gb/s") +
                            (port.lanes ? " (" + *port.lanes + ")" : "")});
  table.AddRow({"MTU", Show(port, "mtu", port.mtu) +
                           (port.max_mtu ? fmt::format(", at most {}", *port.max_mtu) : "")});
  if (port.Has(Cap::kTechIb)) {
    table.AddRow({"LID", fmt::format("{}, subnet manager {}", Show(port, "lid", port.lid),
                                     Show(port, "sm_lid", port.sm_lid))});
  }
  std::vector<Cap> all;
  for (const auto& named : NamesOf(Cap{})) all.push_back(named.first);
  table.AddRow({"caps", CapsText(port, all)});
}

void AddConnectionRows(Table& table, const Port& port) {
  if (const std::optional<ArpType> type = ArpTypeOf(port)) {
    table.AddRow({"ARP type", NameOf(*type)});
  }
  if (const auto limits = PrivateDataLimitsOf(port)) {
    table.AddRow(
        {"private data", fmt::format("{} bytes in a request, {} in an accept, {} in a reject",
                                     limits->connect, limits->accept, limits->reject)});
  }
  if (const auto& depth = port.device.read_depth) {
    table.AddRow(
        {"read depth", fmt::format("{} outgoing and {} incoming a QP, {} incoming in all",
                                   depth->outgoing, depth->incoming, depth->incoming_per_device)});
  }
  if (port.Has(Cap::kEthAh)) {
    table.AddRow(
        {"rdma_cm uses", fmt::format("{}{}", TitleOf(DefaultGidType(port)),
                                     port.configured_gid_type ? " (set in configfs)" : "")});
  }
}

void AddDeviceRows(Table& table, const Device& device) {
  const auto add = [&](const char* label, const std::optional<std::string>& value) {
    if (value && !value->empty()) table.AddRow({label, *value});
  };
  add("driver", device.driver);
  add("firmware", device.firmware);
  add("description", device.description);
  if (device.node_guid) add("node GUID", device.node_guid->ToString());
  add("PCI address", device.pci_address);
  if (device.numa_node) add("NUMA node", std::to_string(*device.numa_node));
  if (device.can_open) {
    add("can open", *device.can_open ? "yes" : "no: " + device.why_not_open.value_or("?"));
  }
}

void AddSlotRows(Table& table, const Port& port) {
  std::size_t width = 0;
  for (const GidEntry& entry : port.gids) width = std::max(width, entry.gid.ToString().size());
  for (const GidEntry& entry : port.gids) {
    const bool untyped = !entry.type && !port.unknown.contains("gid_type");  // As on EFA.
    table.AddRow({fmt::format("GID {}", entry.index),
                  fmt::format("{:{}}  {}  {}", entry.gid.ToString(), width,
                              untyped ? "-" : TitleOf(entry.type), entry.netdev.value_or(""))});
  }
  for (const PkeyEntry& entry : port.pkeys) {
    table.AddRow({fmt::format("pkey {}", entry.index),
                  fmt::format("{}  {} member", entry.pkey.ToString(),
                              entry.pkey.full_member() ? "full" : "limited")});
  }
}

void AddUnknownRows(Table& table, const Port& port) {
  std::map<std::string, std::vector<std::string>> fields_by_reason;
  for (const auto& [field, reason] : port.unknown) fields_by_reason[reason].push_back(field);
  for (const auto& [reason, fields] : fields_by_reason) {
    table.AddRow({"unknown", Join(fields, ", ") + ": " + reason});
  }
}

}  // namespace

std::string_view TitleOf(Protocol protocol) {
  constexpr std::string_view kTitles[] = {"unknown", "InfiniBand", "OPA",   "RoCE",
                                          "iWARP",   "EFA",        "usNIC", "raw"};
  static_assert(std::size(kTitles) == NamesOf(Protocol{}).size());
  return kTitles[static_cast<int>(protocol)];
}

std::string_view TitleOf(const std::optional<GidType>& type) {
  constexpr std::string_view kTitles[] = {"InfiniBand", "RoCE v1", "RoCE v2", "iWARP"};
  static_assert(std::size(kTitles) == NamesOf(GidType{}).size());
  return type ? kTitles[static_cast<int>(*type)] : "unknown type";
}

std::string RenderPortTable(std::span<const Port> ports) {
  constexpr Cap kHeadline[] = {Cap::kIbMgmt, Cap::kTechIb, Cap::kAfIb, Cap::kIpoib, Cap::kIwCm};
  Table table;
  table.AddHeading({"PORT", "PROTOCOL", "STATE", "CAPS", "RATE", "MTU", "NETDEVS"});
  for (const Port& port : ports) {
    table.AddRow({port.Name(), ProtocolText(port), StateCell(port), CapsText(port, kHeadline),
                  Show(port, "rate_gbps", port.rate_gbps, " Gb/s"), Show(port, "mtu", port.mtu),
                  FirstNetdev(port)});
  }
  // A name is never cut. Long ones push out MTU, then RATE, CAPS and NETDEVS.
  for (const std::size_t column : {5U, 4U, 3U, 3U}) {
    if (table.Width() > kScreenWidth) table.RemoveColumn(column);
  }
  return table.Render();
}

std::string RenderPortDetails(const Port& port, std::span<const Link> links) {
  Table table;
  AddLinkRows(table, port);
  table.AddRow({"netdevs", NetdevsText(port, links)});
  AddConnectionRows(table, port);
  AddDeviceRows(table, port.device);
  AddSlotRows(table, port);
  AddUnknownRows(table, port);
  return Paint(port.Name(), Colour::kBold) + "\n" + table.Render("  ");
}

}  // namespace portcap::cli
