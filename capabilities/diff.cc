#include "portcap/capabilities/diff.h"

#include <algorithm>
#include <map>

namespace portcap {
namespace {

using enum PortEventType;
using Events = std::vector<PortEvent>;

template <typename T>
bool Contains(const std::vector<T>& list, const T& value) {
  return std::ranges::find(list, value) != list.end();
}

void AddNetdevs(PortEvent& event, const Port& port) {
  for (const std::string& netdev : port.netdevs) {
    if (!Contains(event.netdevs, netdev)) event.netdevs.push_back(netdev);
  }
}

PortEvent About(const Port& port, PortEventType type) {
  return {.type = type, .device = port.device.name, .port = port.number, .netdevs = port.netdevs};
}

// Empty for a device whose ports could not be listed.
using Ports = std::vector<const Port*>;

std::map<std::string, Ports> ByDevice(const PortTable& table) {
  std::map<std::string, Ports> devices;
  for (const Port& port : table.ports) devices[port.device.name].push_back(&port);
  for (const UnreadDevice& device : table.unread) devices[device.name];
  return devices;
}

// A device that is removed and returns has a new index.
bool WasReplaced(const Ports& before, const Ports& after) {
  if (before.empty() || after.empty()) return false;
  const std::optional<int> first = before.front()->device.index;
  const std::optional<int> second = after.front()->device.index;
  return first && second && first != second;
}

PortEvent AboutDevice(const std::string& name, const Ports& ports, PortEventType type) {
  PortEvent event{.type = type, .device = name};
  for (const Port* port : ports) AddNetdevs(event, *port);
  return event;
}

const Port* FindNumber(const Ports& ports, int number) {
  const auto found = std::ranges::find(ports, number, &Port::number);
  return found == ports.end() ? nullptr : *found;
}

class Differ {
 public:
  Differ(PortsAndLinks before, PortsAndLinks after, std::span<const PortReport> reports)
      : before_(before), after_(after), reports_(reports) {}

  Events Run() && {
    const auto old_devices = ByDevice(before_.table);
    auto new_devices = ByDevice(after_.table);
    for (const auto& [name, ports] : old_devices) {
      const auto kept = new_devices.find(name);
      if (kept != new_devices.end() && !WasReplaced(ports, kept->second)) {
        ComparePorts(ports, kept->second);
        new_devices.erase(kept);
      } else {
        ComparePorts(ports, {});
        events_.push_back(AboutDevice(name, ports, kDeviceRemoved));
      }
    }
    for (const auto& [name, ports] : new_devices) {
      events_.push_back(AboutDevice(name, ports, kDeviceAdded));
      ComparePorts({}, ports);
    }
    return std::move(events_);
  }

 private:
  void ComparePorts(const Ports& before, const Ports& after) {
    for (const Port* port : before) {
      if (const Port* now = FindNumber(after, port->number)) {
        ComparePort(*port, *now);
      } else if (IsUp(*port, before_.links)) {
        events_.push_back(About(*port, kPortDown));
      }
    }
    for (const Port* port : after) {
      if (FindNumber(before, port->number) == nullptr && IsUp(*port, after_.links)) {
        events_.push_back(About(*port, kPortUp));
      }
    }
  }

  void ComparePort(const Port& before, const Port& after) {
    const auto add = [&](PortEventType type) -> PortEvent& {
      AddNetdevs(events_.emplace_back(About(after, type)), before);
      return events_.back();
    };
    std::vector<bool> states{IsUp(before, before_.links)};
    for (const PortReport& report : reports_) {
      if (report.port == after.Name()) states.push_back(report.up);
    }
    // A netdev may have its carrier before the port is active, so the table has the last word.
    while (states.size() > 1 && states.back()) states.pop_back();
    states.push_back(IsUp(after, after_.links));
    states.erase(std::unique(states.begin(), states.end()), states.end());
    const bool comes_up = states.size() > 1 && states.back();
    if (comes_up) states.pop_back();

    for (std::size_t i = 1; i < states.size(); ++i) add(states[i] ? kPortUp : kPortDown);
    CompareFacts(before, after, add);
    if (comes_up) add(kPortUp);
  }

  // What could not be read has not changed for that.
  static void CompareFacts(const Port& before, const Port& after, const auto& add) {
    const auto known = [&](const char* key) {
      return !before.unknown.contains(key) && !after.unknown.contains(key);
    };
    const auto compare = [&](auto table, auto field, PortEventType removed, PortEventType added) {
      for (const auto& entry : before.*table) {
        if (!Contains(after.*table, entry)) add(removed).*field = entry;
      }
      for (const auto& entry : after.*table) {
        if (!Contains(before.*table, entry)) add(added).*field = entry;
      }
    };
    if (known("gids")) compare(&Port::gids, &PortEvent::gid, kGidRemoved, kGidAdded);
    if (known("pkeys")) compare(&Port::pkeys, &PortEvent::pkey, kPkeyRemoved, kPkeyAdded);
    if (known("lid") && (before.lid != after.lid || before.sm_lid != after.sm_lid)) {
      PortEvent& event = add(kLidChanged);
      event.lid = after.lid;
      event.sm_lid = after.sm_lid;
    }
  }

  const PortsAndLinks before_;
  const PortsAndLinks after_;
  const std::span<const PortReport> reports_;
  Events events_;
};

}  // namespace

Events DiffPorts(PortsAndLinks before, PortsAndLinks after, std::span<const PortReport> reports) {
  return Differ(before, after, reports).Run();
}

}  // namespace portcap
