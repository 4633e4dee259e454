#include "portcap/cma/manager.h"

#include <algorithm>
#include <utility>

#include "portcap/cma/attach.h"

namespace portcap::cma {
namespace {

bool SamePort(const Port& a, const Port& b) {
  return a.device.name == b.device.name && a.device.index == b.device.index &&
         a.number == b.number && a.Has(Cap::kIbCm) == b.Has(Cap::kIbCm);
}

}  // namespace

Manager::Manager(TimerQueue& timer_queue, Network& network, std::shared_ptr<const Host> host,
                 Settings settings, std::uint64_t seed)
    : context_{timer_queue, network, std::move(settings), host, std::mt19937_64(seed)} {
  SetHost(std::move(host));
}

void Manager::SetHost(std::shared_ptr<const Host> host) {
  const std::shared_ptr<const Host> before = std::exchange(context_.host, std::move(host));
  std::vector<std::unique_ptr<CmPort>> old = std::exchange(context_.cm_ports, {});
  for (const Port* port : InRegistrationOrder(context_.host->table)) {
    if (!HasConnectionManager(*port)) continue;
    const auto kept = std::ranges::find_if(
        old, [&](const auto& cm_port) { return cm_port && SamePort(cm_port->port, *port); });
    if (kept == old.end()) {
      context_.cm_ports.push_back(Open(*port));
      continue;
    }
    CmPort& cm_port = *context_.cm_ports.emplace_back(std::move(*kept));
    cm_port.port = *port;
    if (cm_port.agent) cm_port.agent->SetPort(*port);
  }
  for (const auto& gone : old) {
    if (gone) Close(*gone);
  }
  ReportFailovers(*before);
}

std::unique_ptr<CmPort> Manager::Open(const Port& port) {
  auto owned = std::make_unique<CmPort>(CmPort{.port = port});
  CmPort& cm_port = *owned;
  const auto& devices = context_.settings.devices;
  if (const auto own = devices.find(port.device.name); own != devices.end()) {
    cm_port.settings = own->second;
  }
  if (!port.Has(Cap::kIbCm)) return owned;

  cm_port.agent = std::make_unique<ib::Agent>(
      context_.timer_queue, port,
      [this, &cm_port](const ib::Datagram& datagram) {
        context_.network.Send(cm_port.port, datagram);
      },
      ib::Agent::Options{.ack_delay = cm_port.settings.ack_delay,
                         .seed = context_.random(),
                         .can_flush = cm_port.settings.can_flush});
  for (const auto& [space, name] : NamesOf(PortSpace{})) {
    // The agent is new and the prefixes differ, so nothing can be in the way.
    std::ignore = cm_port.listens.emplace_back(cm_port.agent->CreateId())
                      ->Listen(PrefixOf(space), kPrefixMask, [this, &cm_port](ib::Request request) {
                        dispatcher_.OnIbRequest(cm_port, std::move(request));
                      });
  }
  return owned;
}

void Manager::Close(const CmPort& cm_port) {
  dispatcher_.Close(cm_port);
  for (const auto& [serial, id] : context_.ids) {
    if (id->ends().cm_port != &cm_port) continue;
    id->Release();
    id->Enter(Id::State::kRemoved, CmEventType::kDeviceRemoval);
  }
}

void Manager::ReportFailovers(const Host& before) {
  for (const Link& link : context_.host->links) {
    const Link* old = link.kind == "bond" ? FindLink(before.links, link.index) : nullptr;
    if (old == nullptr || old->address == link.address) continue;
    for (const auto& [serial, id] : context_.ids) {
      const Addressing& ends = id->ends();
      if (ends.cm_port != nullptr && ends.link == link.index &&
          ends.local_gid != GidOf(link.address)) {
        id->Enter(id->state(), CmEventType::kAddrChange);
      }
    }
  }
}

std::unique_ptr<Id> Manager::CreateId(PortSpace space, QpType qp_type) {
  if (space != PortSpace::kIb) qp_type = space == PortSpace::kTcp ? QpType::kRc : QpType::kUd;
  return std::make_unique<Id>(context_, Addressing{.space = space, .qp_type = qp_type});
}

bool Manager::HasListener() const { return !context_.listeners.empty(); }

void Manager::Receive(std::string_view port, const ib::Datagram& datagram) {
  const CmPort* cm_port = context_.FindCmPort(port);
  if (cm_port != nullptr && cm_port->agent) cm_port->agent->Receive(datagram);
}

bool Manager::Listens(std::string_view port, const Endpoint& local) const {
  const CmPort* cm_port = context_.FindCmPort(port);
  return cm_port != nullptr && dispatcher_.Listens(*cm_port, local);
}

void Manager::Answer(std::string_view port, const Endpoint& local, const Endpoint& remote,
                     std::unique_ptr<iwarp::Stream> stream) {
  if (CmPort* cm_port = context_.FindCmPort(port)) {
    dispatcher_.OnStream(*cm_port, local, remote, std::move(stream));
  }
}

Manager::Census Manager::TakeCensus() const {
  Census counts{context_.ids.size(), context_.numbers.size(), dispatcher_.waiting()};
  for (const auto& cm_port : context_.cm_ports) {
    if (cm_port->agent) counts.handshakes += cm_port->agent->id_count() - cm_port->listens.size();
  }
  return counts;
}

}  // namespace portcap::cma
