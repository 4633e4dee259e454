#include "portcap/fabric/host_state.h"

#include <algorithm>

#include "portcap/fabric/carriers.h"

namespace portcap::fabric {
namespace {

// For a port that has never met its subnet manager.
constexpr int kUsualSmLid = 1;

void RemoveLink(Host& host, int index) {
  const auto leaves_by_it = [&](const NextHop& hop) { return hop.link == index; };
  std::erase_if(host.links, [&](const Link& link) { return link.index == index; });
  std::erase_if(host.ip->addresses, [&](const LocalAddress& local) { return local.link == index; });
  std::erase_if(host.ip->routes, [&](const Route& route) {
    return !route.hops.empty() && std::ranges::all_of(route.hops, leaves_by_it);
  });
  for (Route& route : host.ip->routes) std::erase_if(route.hops, leaves_by_it);
}

// An IPoIB interface is made from the RDMA device. An Ethernet one has a driver of its own.
void RemoveIpoibLinks(Host& host, const Port& port) {
  if (!port.Has(Cap::kIpoib)) return;
  for (const std::string& netdev : port.netdevs) {
    if (const Link* link = FindLink(host.links, netdev)) RemoveLink(host, link->index);
  }
}

}  // namespace

void HostState::Apply(const Change& change) {
  switch (change.kind) {
    case Change::Kind::kPortDown:
      return SetLink(change.target, false);
    case Change::Kind::kPortUp:
      return SetLink(change.target, true);
    case Change::Kind::kRemoveDevice:
      removed_.insert(change.target);
      return;
    case Change::Kind::kRestoreDevice:
      return Restore(change.target);
    case Change::Kind::kFailOver:  // The next member's address is taken to be the next one.
      ++std::ranges::find(whole_.links, change.target, &Link::name)->address.bytes.back();
      return;
    case Change::Kind::kSilenceHost:
    case Change::Kind::kResumeHost:
      silent_ = change.kind == Change::Kind::kSilenceHost;
      return;
  }
}

std::shared_ptr<const Host> HostState::Show() const {
  auto host = std::make_shared<Host>(whole_);
  for (const Port& port : ports()) {
    if (!IsPresent(port)) RemoveIpoibLinks(*host, port);
  }
  std::erase_if(host->table.ports, [&](const Port& port) { return !IsPresent(port); });
  return host;
}

void HostState::SetLink(std::string_view port_name, bool up) {
  Port& port = *std::ranges::find(whole_.table.ports, port_name, &Port::Name);
  const bool infiniband = port.Has(Cap::kTechIb);
  const auto unplugged = infiniband ? PhysicalState::kPolling : PhysicalState::kDisabled;
  port.state = up ? PortState::kActive : PortState::kDown;
  port.physical_state = up ? PhysicalState::kLinkUp : unplugged;
  FollowWithCarriers(whole_, port);
  if (!infiniband) return;
  const int known = port.sm_lid > 0 ? *port.sm_lid : kUsualSmLid;
  const int sm_lid = sm_lids_.emplace(port_name, known).first->second;
  port.sm_lid = up ? sm_lid : 0;
}

// Linux never gives a device an index that another has had.
void HostState::Restore(const std::string& device) {
  if (removed_.erase(device) == 0) return;
  int highest = 0;
  for (const Port& port : ports()) highest = std::max(highest, *port.device.index);
  for (Port& port : whole_.table.ports) {
    if (port.device.name == device) port.device.index = highest + 1;
  }
}

}  // namespace portcap::fabric
