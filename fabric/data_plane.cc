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

bool Fits(const Packet& packet, const FabricPort& fabric_port) {
  constexpr int kMaxMtu = 4096;  // Also that of a port which does not say.
  return std::cmp_less_equal(packet.frame_size, fabric_port.port->mtu.value_or(kMaxMtu));
}

// Null unless it is connected. Every stream that a fabric's CM has is of this kind.
DataStream* StreamOf(const QpTable& table, QpName name) {
  return static_cast<DataStream*>(table.StreamOf(name.number));
}

}  // namespace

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

void DataPlane::Route(const Qp& sender, const FabricPort& from, Packet packet) {
  if (packet.remote_qp != kMulticastQp) {
    const std::optional<Arrival> arrival = topology_.Follow(from, packet.path);
    if (arrival) Carry(sender, from, *arrival, std::move(packet));
    return;
  }
  const auto group = groups_.find(packet.path.remote_gid);
  if (group == groups_.end()) return;
  // In the description's order, and not that of addresses, so that a seed gives the same run.
  for (const FabricPort* to : topology_.fabric_ports()) {
    if (!group->second.contains(to)) continue;
    const std::optional<Arrival> arrival = topology_.FollowToMember(from, packet.path, *to);
    if (arrival) Carry(sender, from, *arrival, packet);
  }
}

// On its way, a packet has the number that it was sent to in `local`.
void DataPlane::Carry(const Qp& sender, const FabricPort& from, const Arrival& arrival,
                      Packet packet) {
  const FabricPort& to = *arrival.fabric_port;
  const std::shared_ptr<std::size_t>& held_up = sender.qp_client->held_up_;
  if (!Fits(packet, from) || !Fits(packet, to) || *held_up > kMaxWaiting) return;
  packet.local.number = std::exchange(packet.remote_qp, sender.name.number);
  packet.port = to.port->number;
  packet.path = arrival.path;

  const Duration now = timer_queue_.now();
  const TrafficCounter::End source{&from, sender.qp_client->job_};
  const auto post = [&](Duration at, Packet copy) {
    const std::size_t size = sizeof copy + copy.content.size();
    *held_up += size;
    timer_queue_.Post(at - now,
                      [this, source, &to, held_up, size, copy = std::move(copy)]() mutable {
                        *held_up -= size;
                        Deliver(source, to, std::move(copy));
                      });
  };
  const std::vector<Duration> times = wires_.Carry(from, to, now, packet.frame_size);
  if (times.size() > 1) post(times.front(), packet);
  if (!times.empty()) post(times.back(), std::move(packet));
}

void DataPlane::Deliver(TrafficCounter::End sender, const FabricPort& to, Packet packet) {
  if (!to.Works()) return;
  const HostQps& host_qps = host_qps_.at(to.host);
  if (packet.local.number != kMulticastQp) {
    // A device that has been restored has a new index.
    const auto same_device = [&](const Port& port) {
      return port.device.name == to.port->device.name;
    };
    const int device = *std::ranges::find_if(host_qps.host->table.ports, same_device)->device.index;
    const auto found = host_qps.qps.find({device, packet.local.number});
    if (found != host_qps.qps.end()) HandOver(sender, to, *found->second, std::move(packet));
    return;
  }
  const auto group = groups_.find(packet.path.local_gid);
  if (group == groups_.end() || !group->second.contains(&to)) return;
  for (const QpName member : group->second.at(&to)) {
    HandOver(sender, to, *host_qps.qps.at(member), packet);
  }
}

void DataPlane::HandOver(TrafficCounter::End sender, const FabricPort& to, const Qp& receiver,
                         Packet packet) {
  PacketSink& owner = receiver.qp_client->owner_;
  if (receiver.iwarp || owner.backlog() > kMaxWaiting) return;
  traffic_.CountPacket(sender, {&to, receiver.qp_client->job_}, packet.content.size());
  packet.local = receiver.name;
  owner.OnPacket(std::move(packet));
}

void DataPlane::OnMoved(const Qp& qp, QpState state, ReadDepths depths) {
  PacketSink& owner = qp.qp_client->owner_;
  owner.OnQpMoved(qp.name, state, depths);
  DataStream* stream = StreamOf(*qp.table, qp.name);
  if (stream == nullptr) return;
  // Destroying the QP closes the stream, so this cannot outlive the owner.
  stream->Receive([this, &owner, name = qp.name, &from = stream->peer_port(),
                   &to = stream->fabric_port()](Parcel parcel) {
    if (owner.backlog() > kMaxWaitingOnStream) return false;
    // No jobs are named: the request that opened the stream has recorded them.
    traffic_.CountPacket({&from}, {&to}, parcel.content.size());
    owner.OnPacket({.local = name,
                    .port = to.port->number,
                    .frame_size = parcel.frame_size,
                    .content = std::move(parcel.content)});
    return true;
  });
}

void DataPlane::Prune(const McastMember& member, const Qp& qp) {
  const auto& [gid, fabric_port] = member;
  auto& group = groups_[gid];
  group[fabric_port].erase(qp.name);
  if (group[fabric_port].empty()) group.erase(fabric_port);
  if (group.empty()) groups_.erase(gid);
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
    plane_.OnMoved(qps_.at({device, number}), state, depths);
  };
  const QpName name{device, PORTCAP_TRY(table.Create(iwarp, on_moved))};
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
  qps_.erase(name);
}

void DataPlane::QpClient::Send(Packet packet) {
  const Qp* qp = Find(packet.local);
  if (qp == nullptr) return;
  if (qp->iwarp) {
    DataStream* stream = StreamOf(*qp->table, qp->name);
    if (stream != nullptr) stream->Send({std::move(packet.content), packet.frame_size, stalled_});
    return;
  }
  const FabricPort* from = plane_.FindFabricPort(host_, qp->name.device, packet.port);
  if (from != nullptr) plane_.Route(*qp, *from, std::move(packet));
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
