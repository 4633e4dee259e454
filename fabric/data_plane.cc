#include "portcap/fabric/data_plane.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "portcap/base/errno_error.h"
#include "portcap/fabric/streams.h"

namespace portcap::fabric {
namespace {

using iwarp::ReadDepths;

// Datagrams give way first, so that a flood of them ends no connection.
constexpr std::size_t kMaxWaitingOnStream = 2 * DataPlane::kMaxWaiting;

// Of one owner's bytes, on the wires and in streams. Credit keeps each QP far below it.
constexpr std::size_t kMaxCharged = 2 * Forwarder::kMaxHeldUp;

constexpr std::uint32_t kMinMtu = 256;

// Null unless it is connected. Every stream that a fabric's CM has is of this kind.
DataStream* StreamOf(const QpTable& table, QpName name) {
  return static_cast<DataStream*>(table.StreamOf(name.number));
}

}  // namespace

DataPlane::DataPlane(TimerQueue& timer_queue, const Topology& topology, LossyWires& wires,
                     TrafficCounter& traffic, Tap* tap, MadReceiver on_mad)
    : topology_(topology),
      traffic_(traffic),
      on_mad_(std::move(on_mad)),
      forwarder_(timer_queue, topology, wires, tap, std::bind_front(&DataPlane::Deliver, this)) {}

void DataPlane::SetHost(std::size_t host, std::shared_ptr<const Host> now) {
  HostQps& host_qps = host_qps_[host];
  if (host_qps.host && *host_qps.host == *now) return;
  host_qps.host = std::move(now);
  for (auto next = host_qps.qps.begin(); next != host_qps.qps.end();) {
    const Qp& qp = *next++->second;
    if (FindPort(host, qp.name.device) == nullptr) qp.qp_client->DestroyQp(qp.name);
  }
  for (const QpClient* qp_client : host_qps.qp_clients)
    qp_client->owner_.OnHostChanged(host_qps.host);
}

void DataPlane::RevokeRoutes() {
  for (const auto& [host, host_qps] : host_qps_) {
    for (const QpClient* qp_client : host_qps.qp_clients) qp_client->owner_.OnRoutesChanged();
  }
}

std::size_t DataPlane::qp_count() const {
  std::size_t count = 0;
  for (const auto& [device, table] : tables_) count += table.size();
  return count;
}

const Port* DataPlane::FindPort(std::size_t host, int device, std::optional<int> number) const {
  for (const Port& port : host_qps_.at(host).host->table.ports) {
    if (port.device.index == device && port.number == number.value_or(port.number)) return &port;
  }
  return nullptr;
}

const FabricPort* DataPlane::FindFabricPort(std::size_t host, int device, int number) const {
  const Port* port = FindPort(host, device, number);
  return port != nullptr ? &topology_.FabricPortOf(host, *port) : nullptr;
}

DataPlane::Qp* DataPlane::FindQp(const HostQp& qp) const {
  const auto host = host_qps_.find(qp.first);
  if (host == host_qps_.end()) return nullptr;
  const auto found = host->second.qps.find(qp.second);
  return found == host->second.qps.end() ? nullptr : found->second;
}

// A device that has been restored has a new index.
DataPlane::Qp* DataPlane::FindQp(const FabricPort& at, std::uint32_t number) const {
  for (const Port& port : host_qps_.at(at.host).host->table.ports) {
    if (port.device.name != at.port->device.name) continue;
    return FindQp({at.host, {*port.device.index, number}});
  }
  return nullptr;
}

void DataPlane::SendMad(const FabricPort& from, const ib::Datagram& datagram) {
  const PacketBuffer content(ib::MadPacket(datagram, mads_sent_++));
  forwarder_.Send({{{&from}}, mads_held_up_}, *ib::Burst::Decode(content),
                  {.path = datagram.path, .content = content});
}

void DataPlane::DeliverMad(const FabricPort& to, const ib::Burst& burst, const Packet& packet) {
  const ib::Headers& h = burst.headers;
  if (h.service != ib::Service::kUd || h.qkey != ib::kManagementQkey ||
      burst.payload.size() != sizeof(ib::Mad)) {
    return traffic_.CountRefusal(to);
  }
  on_mad_(to, {packet.path, Load<ib::Mad>(burst.payload)});
}

void DataPlane::Deliver(const Forwarder::Origin& origin, const FabricPort& to, Packet packet) {
  const std::optional<ib::Burst> burst = ib::Burst::Decode(packet.content, packet.segment_size);
  if (!burst) return;
  const std::uint32_t number = burst->headers.destination_qp;
  if (number == ib::kManagementQp) return DeliverMad(to, *burst, packet);

  const bool from_outside = origin.end.fabric_port->host == Forwarder::kOutside;
  if (number == ib::kMulticastQp && !from_outside) {
    const auto group = groups_.find(packet.path.local_gid);
    if (group == groups_.end() || !group->second.contains(&to)) return;
    for (const QpName member : group->second.at(&to)) {
      HandOver(origin, to, *FindQp({to.host, member}), *burst, packet);
    }
  } else if (Qp* receiver = FindQp(to, number)) {
    HandOver(origin, to, *receiver, *burst, std::move(packet));
  } else if (from_outside) {
    // Within the fabric, it is usually just late for a QP that has been destroyed.
    traffic_.CountRefusal(to);
  }
}

void DataPlane::HandOver(const Forwarder::Origin& origin, const FabricPort& to, Qp& receiver,
                         const ib::Burst& burst, Packet packet) {
  if (receiver.iwarp) return;
  PacketSink& owner = receiver.qp_client->owner_;
  if (owner.backlog() <= kMaxWaiting) {
    receiver.overflowed = false;
    traffic_.CountPackets(origin.end, {&to, receiver.qp_client->job_}, burst.count(),
                          packet.content.size());
    packet.local = receiver.name;
    return owner.OnPacket(std::move(packet));
  }
  // Whichever end made the request will have to repeat it.
  const ib::Service service = burst.headers.service;
  if (service != ib::Service::kRc && service != ib::Service::kXrc) return;
  if (!ib::IsRequest(burst.headers.operation)) {
    if (!std::exchange(receiver.overflowed, true)) owner.OnQpEvent(receiver.name, Overflow{});
  } else if (const Qp* sender = FindQp({origin.end.fabric_port->host, origin.qp})) {
    sender->qp_client->owner_.OnQpEvent(sender->name, Overflow{});
  }
}

void DataPlane::TakeOver(Qp& qp, const iwarp::Handover& handover, ByteView unread) {
  DataStream& stream = *StreamOf(*qp.table, qp.name);
  qp.stream.emplace(handover.crc);
  if (std::exchange(qp.had_stream, true)) RevokeRoutes();  // Its last peer may still have one.
  qp.qp_client->owner_.OnQpEvent(qp.name, StreamOpened{handover, stream.segment_size()});
  // Destroying the QP closes the stream, so this cannot outlive it.
  stream.Receive(qp.name, [this, &qp, &stream](const PacketBuffer& bytes) {
    OnStreamBytes(qp, stream, bytes);
  });
  if (!unread.empty()) OnStreamBytes(qp, stream, PacketBuffer(unread));
}

void DataPlane::OnStreamBytes(Qp& qp, DataStream& stream, const PacketBuffer& bytes) {
  PacketSink& owner = qp.qp_client->owner_;
  if (owner.backlog() > kMaxWaitingOnStream) return stream.Abort(ENOBUFS);
  if (qp.stream->corrupt()) return;
  // No jobs are named: the request that opened the stream has recorded them.
  traffic_.CountPackets({&stream.peer_port()}, {&stream.fabric_port()},
                        ib::PacketsIn(bytes.size(), stream.segment_size()), bytes.size());
  owner.OnPacket({.local = qp.name,
                  .port = stream.fabric_port().port->number,
                  .content = qp.stream->Admit(stream, bytes)});
  if (qp.stream->corrupt()) owner.OnQpEvent(qp.name, StreamCorrupt{});
}

void DataPlane::Prune(const McastMember& member, const Qp& qp) {
  const auto& [gid, fabric_port] = member;
  auto& group = groups_[gid];
  group[fabric_port].erase(qp.name);
  if (group[fabric_port].empty()) group.erase(fabric_port);
  if (group.empty()) groups_.erase(gid);
}

void DataPlane::AnswerProbe(const HostQp& prober, const HostQp& probed) const {
  Qp* qp = FindQp(prober);
  if (qp == nullptr || qp->probed != probed) return;
  qp->probed.reset();
  qp->qp_client->owner_.OnQpEvent(qp->name, ProbeAnswer{});
}

DataPlane::QpClient::QpClient(DataPlane& plane, std::size_t host, PacketSink& owner, JobId job)
    : plane_(plane), host_(host), owner_(owner), job_(job) {
  plane_.host_qps_.at(host_).qp_clients.insert(this);
}

DataPlane::QpClient::~QpClient() {
  while (!qps_.empty()) DestroyQp(qps_.begin()->first);
  plane_.host_qps_.at(host_).qp_clients.erase(this);
}

Result<QpName> DataPlane::QpClient::CreateQp(int device, bool iwarp) {
  const Port* port = plane_.FindPort(host_, device);
  if (port == nullptr) {
    return Error{ErrorCode::kDeviceRemoved, fmt::format("the host has no device {}", device),
                 "list the devices again, and open one that is present", ENODEV};
  }
  if (qps_.size() >= kMaxQps) {
    return ErrnoError(ENOMEM, fmt::format("this process has {} QPs, the most allowed", kMaxQps));
  }
  QpTable& table = plane_.TableOf(host_, *port);
  const auto on_moved = [this, device](std::uint32_t number, QpState state, ReadDepths depths) {
    qps_.at({device, number}).stream.reset();
    owner_.OnQpEvent({device, number}, QpMoved{state, depths});
  };
  const auto on_handover = [this, device](std::uint32_t number, const iwarp::Handover& handover,
                                          ByteView unread) {
    plane_.TakeOver(qps_.at({device, number}), handover, unread);
  };
  const QpName name{device, PORTCAP_TRY(table.Create(iwarp, on_moved, on_handover))};
  plane_.host_qps_.at(host_).qps[name] = &(qps_[name] = {this, name, &table, iwarp});
  return name;
}

Result<void> DataPlane::QpClient::JoinGroup(QpName name, int port, const Gid& group) {
  const McastMember member = PORTCAP_TRY(MemberOf(name, port, group));
  if (member_count_ >= kMaxAttachments) {
    return ErrnoError(
        ENOMEM, fmt::format("this process has attached QPs to groups {} times, the most allowed",
                            kMaxAttachments));
  }
  if (Find(name)->mcast_members.insert(member).second) ++member_count_;
  plane_.groups_[group][member.second].insert(name);
  return {};
}

Result<void> DataPlane::QpClient::LeaveGroup(QpName name, int port, const Gid& group) {
  const McastMember member = PORTCAP_TRY(MemberOf(name, port, group));
  Qp& qp = *Find(name);
  if (qp.mcast_members.erase(member) == 0) {
    return ErrnoError(EINVAL,
                      fmt::format("QP {} is not in group {}", name.number, group.ToString()));
  }
  --member_count_;
  plane_.Prune(member, qp);
  return {};
}

void DataPlane::QpClient::MoveQp(QpName name, QpState state) {
  // The owner has checked the move, so a refusal means that the CM's own has crossed it.
  const Qp* qp = Find(name);
  if (qp != nullptr && qp->iwarp) (void)qp->table->Move(name.number, state);
}

void DataPlane::QpClient::DestroyQp(QpName name) {
  const Qp* qp = Find(name);
  if (qp == nullptr) return;
  for (const McastMember& member : qp->mcast_members) plane_.Prune(member, *qp);
  member_count_ -= qp->mcast_members.size();
  qp->table->Destroy(name.number);
  plane_.host_qps_.at(host_).qps.erase(name);
  for (const HostQp& prober : qp->probers) plane_.AnswerProbe(prober, {host_, name});
  qps_.erase(name);
}

Charge DataPlane::QpClient::ChargeFor(const Qp& qp, std::size_t size) {
  const std::array accounts{charged_, qp.charged};
  for (const auto& account : accounts) *account += Credit::For(size);
  const auto settle = [&owner = owner_, name = qp.name, accounts, size,
                       due = std::weak_ptr(qp.credit_due)](void*) {
    for (const auto& account : accounts) *account -= Credit::For(size);
    const std::shared_ptr<CreditDue> alive = due.lock();  // Its QP keeps the owner there too.
    if (const auto credit = alive ? alive->Add(size) : std::nullopt) owner.OnQpEvent(name, *credit);
  };
  return {nullptr, settle};
}

void DataPlane::QpClient::Send(Packet packet) {
  const Qp* qp = Find(packet.local);
  if (qp == nullptr) return;
  Charge charge = ChargeFor(*qp, packet.content.size());
  if (qp->iwarp) {
    DataStream* stream = StreamOf(*qp->table, qp->name);
    if (stream == nullptr || !qp->stream) return;
    const bool ignores_credit = *qp->charged > 2 * Credit::kWindow;
    if (ignores_credit && *charged_ > kMaxCharged) return stream->Abort(ENOBUFS);
    return qp->stream->Send(*stream, std::move(packet.content), std::move(charge));
  }
  const FabricPort* from = plane_.FindFabricPort(host_, qp->name.device, packet.port);
  const std::optional<ib::Burst> burst = ib::Burst::Decode(packet.content, packet.segment_size);
  const bool cuttable = packet.segment_size == 0 || packet.segment_size >= kMinMtu;
  if (from == nullptr || !burst || !cuttable || *charged_ > kMaxCharged) return;
  const auto group = plane_.groups_.find(packet.path.remote_gid);
  plane_.forwarder_.Send({{{from, job_}, qp->name}, held_up_, std::move(charge)}, *burst, packet,
                         [&](const FabricPort& port) {
                           return group != plane_.groups_.end() && group->second.contains(&port);
                         });
}

void DataPlane::QpClient::Report(QpName name, const QpReport& report) {
  Qp* qp = Find(name);
  if (qp == nullptr) return;
  if (const auto* refusal = std::get_if<Refusal>(&report)) {
    const FabricPort* at = plane_.FindFabricPort(host_, name.device, refusal->port);
    if (at != nullptr) plane_.traffic_.CountRefusal(*at);
  } else if (const auto* probe = std::get_if<Probe>(&report)) {
    SendProbe(*qp, probe->destination);
  } else if (std::holds_alternative<ProbeAnswer>(report)) {
    if (qp->probers.empty()) return;
    plane_.AnswerProbe(qp->probers.front(), {host_, name});
    qp->probers.erase(qp->probers.begin());
  } else if (DataStream* stream = StreamOf(*qp->table, name); stream != nullptr && qp->stream) {
    qp->stream->OnCredit(*stream, std::get<Credit>(report));
  }
}

std::pair<DataPlane::Qp*, Arrival> DataPlane::QpClient::Follow(
    const Qp& qp, const Destination& destination) const {
  const FabricPort* from = plane_.FindFabricPort(host_, qp.name.device, destination.port);
  if (from == nullptr || qp.iwarp) return {};
  const std::optional<Arrival> arrival = plane_.topology_.Follow(*from, destination.path);
  Qp* receiver = arrival ? plane_.FindQp(*arrival->fabric_port, destination.qp) : nullptr;
  if (receiver == nullptr || receiver->iwarp) return {};
  return {receiver, *arrival};
}

void DataPlane::QpClient::SendProbe(Qp& qp, const Destination& destination) {
  qp.overflowed = false;
  Qp* receiver = Follow(qp, destination).first;
  if (receiver == nullptr) {
    qp.probed.reset();
    return owner_.OnQpEvent(qp.name, ProbeAnswer{});
  }
  // It has one out already only if it has been reset since.
  const HostQp probed{receiver->qp_client->host_, receiver->name};
  if (std::exchange(qp.probed, probed) == probed) return;
  receiver->probers.emplace_back(host_, qp.name);
  receiver->qp_client->owner_.OnQpEvent(receiver->name, Probed{});
}

std::variant<DataPlane::DirectRoute, link::Route::Way> DataPlane::QpClient::FindRoute(
    QpName name, const Destination& destination) {
  using enum link::Route::Way;
  const Qp* qp = Find(name);
  if (qp == nullptr) return kHub;
  const auto route = [&](const FabricPort& from, const Qp& receiver, const Arrival& arrival) {
    return DirectRoute{&receiver.qp_client->owner_,
                       {receiver.name, arrival.fabric_port->port->number, arrival.path},
                       {&from, job_},
                       {arrival.fabric_port, receiver.qp_client->job_}};
  };
  if (qp->iwarp) {
    const DataStream* stream = StreamOf(*qp->table, name);
    if (stream == nullptr || !stream->StaysInFabric()) return kHub;
    const FabricPort& to = stream->peer_port();
    if (!plane_.forwarder_.IsTransparent(stream->fabric_port(), to)) return kHub;
    const std::optional<QpName> peer = stream->IdlePeer();
    const Qp* receiver = peer ? plane_.FindQp({to.host, *peer}) : nullptr;
    if (receiver == nullptr) return kHubForNow;
    return route(stream->fabric_port(), *receiver, {&to});
  }
  const auto [receiver, arrival] = Follow(*qp, destination);
  if (receiver == nullptr) return kHub;
  const FabricPort& from = *plane_.FindFabricPort(host_, name.device, destination.port);
  const FabricPort& to = *arrival.fabric_port;
  const bool fits = destination.mtu <= std::min(MtuOf(from), MtuOf(to));
  if (!fits || !plane_.forwarder_.IsTransparent(from, to)) return kHub;
  if (*qp->charged > 0) return kHubForNow;
  return route(from, *receiver, arrival);
}

DataPlane::Qp* DataPlane::QpClient::Find(QpName name) {
  const auto found = qps_.find(name);
  return found == qps_.end() ? nullptr : &found->second;
}

Result<DataPlane::McastMember> DataPlane::QpClient::MemberOf(QpName name, int port,
                                                             const Gid& group) {
  const Qp* qp = Find(name);
  const FabricPort* fabric_port = plane_.FindFabricPort(host_, name.device, port);
  if (fabric_port == nullptr) {
    return ErrnoError(ENODEV,
                      fmt::format("the host has no port {} of device {}", port, name.device));
  }
  if (qp == nullptr)
    return ErrnoError(EINVAL, fmt::format("this process has no QP {}", name.number));
  if (qp->iwarp) return ErrnoError(EOPNOTSUPP, "iWARP has no multicast");
  return McastMember{group, fabric_port};
}

}  // namespace portcap::fabric
