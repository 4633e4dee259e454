#include "portcap/tools/commands/ports/command.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "portcap/addr/linux/read_system.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/describe.h"
#include "portcap/tools/common/load_host.h"
#include "portcap/tools/common/port_names.h"
#include "portcap/tools/common/port_view.h"

namespace portcap::cli {
namespace {

// The named ports, if each name is plainly that of a device or of one of its ports. Any other name
// takes all ports to look up, or to list in the error.
Result<std::optional<Host>> LoadNamedDevices(const PortsCommand& command) {
  if (command.names.empty() || !IsThisKernel(command.host)) return std::nullopt;
  Host host = PORTCAP_TRY(ReadSystemLinks());
  std::set<std::string> devices;
  for (const std::string& name : command.names) {
    if (host.links.empty() || FindLink(host.links, name) != nullptr) return std::nullopt;
    devices.insert(name.substr(0, name.find_first_of("/:")));
  }
  std::set<std::string> found;
  const auto depth = [&](const std::string& device) {
    if (!devices.contains(device)) return Depth::kNothing;
    found.insert(device);
    return Depth::kWhole;
  };
  const Duration timeout = command.host.device_timeout;
  Result<PortTable> selected = SelectPorts(
      PORTCAP_TRY(ReadLiveTable(host.links, VerbsFrom(command.host.verbs).prober, timeout, depth)),
      command.names);
  if (!selected || found != devices) return std::nullopt;
  host.table = *std::move(selected);
  return host;
}

// `ports` is the default command, so a mistyped command arrives here as a name.
Result<Host> LoadNamedPorts(const PortsCommand& command) {
  if (std::optional<Host> host = PORTCAP_TRY(LoadNamedDevices(command))) return *std::move(host);
  Host host = PORTCAP_TRY(LoadHost(command.host));
  for (const std::string& name : command.names) {
    const Result<PortTable> selected = SelectPorts(host.table, {&name, 1});
    if (selected) continue;
    return Error{
        .code = ErrorCode::kInvalidArgument,
        .cause = fmt::format("\"{}\" is not a command, an RDMA device, a port or its netdev", name),
        .remedy = "see portcap --help; " + selected.error().remedy};
  }
  host.table = PORTCAP_TRY(SelectPorts(std::move(host.table), command.names));
  return host;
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
  Host host = PORTCAP_TRY(LoadNamedPorts(command));
  PortTable& table = host.table;
  const auto describe = [&](Json& document) { Describe(document, table); };
  // A device that was not asked for by name must not spoil the listing of the others.
  const bool failed = !table.unread.empty() && (table.ports.empty() || !command.names.empty());
  if (json) {
    if (!failed) PORTCAP_TRY(PrintJson(describe));
  } else if (command.verbose) {
    std::vector<std::string> blocks;
    blocks.reserve(table.ports.size());
    for (const Port& port : table.ports) blocks.push_back(RenderPortDetails(port, host.links));
    PORTCAP_TRY(Print(Join(blocks, "\n")));
  } else if (!table.ports.empty()) {
    PORTCAP_TRY(Print(RenderPortTable(table.ports)));
    NoteTrouble(table);
    if (command.host.verbs == nullptr && IsThisKernel(command.host)) {
      Note("? this portcap is built without libibverbs; -v says what that leaves unknown");
    }
  }
  for (const UnreadDevice& device : table.unread) {
    Note(fmt::format("{} could not be read: {}", device.name, device.reason));
  }
  if (failed) {
    return Fail({.code = ErrorCode::kUnavailable,
                 .cause = fmt::format("the ports of {} are unknown", table.unread.front().name),
                 .remedy = "look for its driver's complaints in dmesg"},
                json, describe);
  }
  if (table.ports.empty()) NoteAbsence(command.host);
  return Exit::kDone;
}

}  // namespace portcap::cli
