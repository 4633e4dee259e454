#include "portcap/capabilities/events.h"

#include <algorithm>

namespace portcap {

std::string PortEvent::Name() const {
  return port ? Port{.device = {.name = device}, .number = *port}.Name() : device;
}

bool PortFilter::Allows(const PortEvent& event) const {
  const auto is_named = [&](const std::string& name) {
    return name == event.device || std::ranges::count(event.netdevs, name) > 0 ||
           (event.port ? name == event.Name() : name.starts_with(event.device + "/"));
  };
  return (types.empty() || std::ranges::count(types, event.type) > 0) &&
         (names.empty() || std::ranges::any_of(names, is_named));
}

// An InfiniBand port does not depend on IPoIB.
const Link* CarrierOf(const Port& port, std::span<const Link> links) {
  const bool on_ethernet = port.netdev && port.link_layer == LinkLayer::kEthernet;
  return on_ethernet ? FindLink(links, *port.netdev) : nullptr;
}

bool IsUp(const Port& port, std::span<const Link> links) {
  const Link* link = CarrierOf(port, links);
  return IsActive(port) && (link == nullptr || link->carrier.value_or(link->up));
}

}  // namespace portcap
