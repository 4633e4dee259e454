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

Manager::Manager(Timeline& timeline, Network& network, std::shared_ptr<const Host> host,
                 Settings settings, std::uint64_t seed)
    : site_{timeline, network, std::move(settings), host, std::mt19937_64(seed)} {
  SetHost(std::move(host));
}

void Manager::SetHost(std::shared_ptr<const Host> host) {
  const std::shared_ptr<const Host> before = std::exchange(site_.host, std::move(host));
  std::vector<std::unique_ptr<Station>> old = std::exchange(site_.stations, {});
  for (const Port* port : InRegistrationOrder(site_.host->table)) {
    if (!HasConnectionManager(*port)) continue;
    const auto kept = std::ranges::find_if(
        old, [&](const auto& station) { return station && SamePort(station->port, *port); });
    if (kept == old.end()) {
      site_.stations.push_back(Open(*port));
      continue;
    }
    Station& station = *site_.stations.emplace_back(std::move(*kept));
    station.port = *port;
    if (station.agent) station.agent->SetPort(*port);
  }
  for (const auto& gone : old) {
    if (gone) Close(*gone);
  }
  ReportFailovers(*before);
}

std::unique_ptr<Station> Manager::Open(const Port& port) {
  auto owned = std::make_unique<Station>(Station{.port = port});
  Station& station = *owned;
  const auto& devices = site_.settings.devices;
  if (const auto own = devices.find(port.device.name); own != devices.end()) {
    station.settings = own->second;
  }
  if (!port.Has(Cap::kIbCm)) return owned;

  station.agent = std::make_unique<ib::Agent>(
      site_.timeline, port,
      [this, &station](const ib::Datagram& datagram) {
        site_.network.Send(station.port, datagram);
      },
      ib::Agent::Options{.ack_delay = station.settings.ack_delay,
                         .seed = site_.random(),
                         .can_flush = station.settings.can_flush});
  for (const auto& [space, name] : NamesOf(PortSpace{})) {
    // The agent is new and the prefixes differ, so nothing can be in the way.
    std::ignore = station.listens.emplace_back(station.agent->CreateId())
                      ->Listen(PrefixOf(space), kPrefixMask, [this, &station](ib::Request request) {
                        reception_.OnIbRequest(station, std::move(request));
                      });
  }
  return owned;
}

void Manager::Close(const Station& station) {
  reception_.Close(station);
  for (const auto& [serial, id] : site_.ids) {
    if (id->ends().station != &station) continue;
    id->Release();
    id->Enter(Id::State::kRemoved, CmEventType::kDeviceRemoval);
  }
}

void Manager::ReportFailovers(const Host& before) {
  for (const Link& link : site_.host->links) {
    const Link* old = link.kind == "bond" ? FindLink(before.links, link.index) : nullptr;
    if (old == nullptr || old->address == link.address) continue;
    for (const auto& [serial, id] : site_.ids) {
      const Addressing& ends = id->ends();
      if (ends.station != nullptr && ends.link == link.index &&
          ends.local_gid != GidOf(link.address)) {
        id->Enter(id->state(), CmEventType::kAddrChange);
      }
    }
  }
}

std::unique_ptr<Id> Manager::CreateId(PortSpace space, QpType qp_type) {
  if (space != PortSpace::kIb) qp_type = space == PortSpace::kTcp ? QpType::kRc : QpType::kUd;
  return std::make_unique<Id>(site_, Addressing{.space = space, .qp_type = qp_type});
}

bool Manager::HasListener() const { return !site_.listeners.empty(); }

void Manager::Receive(std::string_view port, const ib::Datagram& datagram) {
  const Station* station = site_.FindStation(port);
  if (station != nullptr && station->agent) station->agent->Receive(datagram);
}

bool Manager::Listens(std::string_view port, const Endpoint& local) const {
  const Station* station = site_.FindStation(port);
  return station != nullptr && reception_.Listens(*station, local);
}

void Manager::Answer(std::string_view port, const Endpoint& local, const Endpoint& remote,
                     std::unique_ptr<iwarp::Stream> stream) {
  if (Station* station = site_.FindStation(port)) {
    reception_.OnStream(*station, local, remote, std::move(stream));
  }
}

Manager::Census Manager::TakeCensus() const {
  Census census{site_.ids.size(), site_.numbers.size(), reception_.waiting()};
  for (const auto& station : site_.stations) {
    if (station->agent) census.handshakes += station->agent->id_count() - station->listens.size();
  }
  return census;
}

}  // namespace portcap::cma
