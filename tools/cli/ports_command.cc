#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/text.h"
#include "portcap/capabilities/describe.h"
#include "portcap/tools/cli/commands.h"
#include "portcap/tools/cli/load_host.h"
#include "portcap/tools/cli/port_names.h"
#include "portcap/tools/cli/port_view.h"

namespace portcap::cli {
namespace {

// `ports` is the default command, so a mistyped command arrives here as a name.
Result<PortTable> Select(const PortTable& table, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const Result<PortTable> selected = SelectPorts(table, {&name, 1});
    if (selected) continue;
    return Error{
        .code = ErrorCode::kInvalidArgument,
        .cause = fmt::format("\"{}\" is not a command, an RDMA device, a port or its netdev", name),
        .remedy = "see portcap --help; " + selected.error().remedy};
  }
  return SelectPorts(table, names);
}

// What the one-row table has no room for.
void NoteTrouble(const PortTable& table) {
  if (std::ranges::any_of(table.ports, &Port::inferred)) {
    Note("* inferred from the link layer; -v says what could not be read");
  }
  std::string last_device;
  for (const Port& port : table.ports) {
    const Device& device = port.device;
    if (std::exchange(last_device, device.name) == device.name) continue;
    if (device.timed_out) Note(device.name + " timed out; its firmware may be wedged (see dmesg)");
    if (device.why_not_open) Note(device.name + " cannot be opened: " + *device.why_not_open);
  }
}

void NoteAbsence(const HostArguments& host) {
  if (host.fabric) return Note("This host has no RDMA ports. Give it one with [[host.port]].");
  Note(host.sysroot || host.snapshot ? "No RDMA ports were captured. What to try on that host:"
                                     : "No RDMA ports. What to try next:");
  Note("  a card is fitted:  load its driver, such as: modprobe mlx5_ib");
  Note("  in a container:    pass the device in, or use the host's network");
  Note("  no card:           rdma link add rxe0 type rxe netdev NETDEV, or: portcap matrix shell");
}

}  // namespace

Result<Exit> Run(const PortsCommand& command, bool json) {
  const Host host = PORTCAP_TRY(LoadHost(command.host));
  PortTable table = PORTCAP_TRY(Select(host.table, command.names));
  if (json) {
    PORTCAP_TRY(PrintJson([&](Json& document) { Describe(document, table); }));
  } else if (command.verbose) {
    std::vector<std::string> blocks;
    blocks.reserve(table.ports.size());
    for (const Port& port : table.ports) blocks.push_back(RenderPortDetails(port, host.links));
    PORTCAP_TRY(Print(Join(blocks, "\n")));
  } else if (!table.ports.empty()) {
    PORTCAP_TRY(Print(RenderPortTable(table.ports)));
    NoteTrouble(table);
  }
  for (const UnreadDevice& device : table.unread) {
    Note(fmt::format("{} could not be read: {}", device.name, device.reason));
  }
  if (table.ports.empty() && table.unread.empty()) NoteAbsence(command.host);
  return Exit::kDone;
}

}  // namespace portcap::cli
