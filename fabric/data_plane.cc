#include "portcap/fabric/data_plane.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "portcap/cma/refusal.h"
#include "portcap/fabric/streams.h"

namespace portcap::fabric {
namespace {

using cma::Refusal;
using cma::iwarp::ReadDepths;

// Datagrams give way first, so that a flood of them ends no connection.
constexpr std::size_t kMostWaitingOnStream = 2 * DataPlane::kMostWaiting;

bool Fits(const Packet& packet, const Station& station) {
  constexpr int kLargestMtu = 4096;  // Also that of a port which does not say.
  return std::cmp_less_equal(packet.frame_size, station.port->mtu.value_or(kLargestMtu));
}

// Null unless it is connected. Every stream that a fabric's CM has is of this kind.
DataStream* StreamOf(const QpTable& table, QpName name) {
  return static_cast<DataStream*>(table.StreamOf(name.number));
}

}  // namespace

void DataPlane::SetHost(std::size_t host, std::shared_ptr<const Host> now) {
  Site& site = sites_[host];
  if (site.host && *site.host == *now) return;
  site.host = std::move(now);
  for (auto next = site.qps.begin(); next != site.qps.end();) {
    const Qp& qp = *next++->second;
    if (FindPort(host, qp.name.device) == nullptr) qp.tenant->DestroyQp(qp.name);
  }
  for (const Tenant* tenant : site.tenants) tenant->owner_.OnHostChanged(site.host);
}

std::size_t DataPlane::qp_count() const {
  std::size_t count = 0;
  for (const auto& [device, table] : tables_) count += table.size();
  return count;
}

const Port* DataPlane::FindPort(std::size_t host, int device, std::optional<int> number) const {
  for (const Port& port : sites_.at(host).host->table.ports) {
    if (port.device.index == device && port.number == number.value_or(port.number)) return &port;
  }
  return nullptr;
}

const Station* DataPlane::FindStation(std::size_t host, int device, int number) const {
  const Port* port = FindPort(host, device, number);
  return port != nullptr ? &topology_.StationOf(host, *port) : nullptr;
}

void DataPlane::Route(const Qp& sender, const Station& from, Packet packet) {
  if (packet.remote_qp != kMulticastQp) {
    const std::optional<Arrival> arrival = topology_.Follow(from, packet.path);
    if (arrival) Carry(sender, from, *arrival, std::move(packet));
    return;
  }
  const auto group = groups_.find(packet.path.remote_gid);
  if (group == groups_.end()) return;
  // In the description's order, and not that of addresses, so that a seed gives the same run.
  for (const Station* to : topology_.stations()) {
    if (!group->second.contains(to)) continue;
    const std::optional<Arrival> arrival = topology_.FollowToMember(from, packet.path, *to);
    if (arrival) Carry(sender, from, *arrival, packet);
  }
}

// On its way, a packet has the number that it was sent to in `local`.
void DataPlane::Carry(const Qp& sender, const Station& from, const Arrival& arrival,
                      Packet packet) {
  const Station& to = *arrival.station;
  const std::shared_ptr<std::size_t>& held_up = sender.tenant->held_up_;
  if (!Fits(packet, from) || !Fits(packet, to) || *held_up > kMostWaiting) return;
  packet.local.number = std::exchange(packet.remote_qp, sender.name.number);
  packet.port = to.port->number;
  packet.path = arrival.path;

  const Duration now = timeline_.now();
  const TrafficCounter::End source{&from, sender.tenant->job_};
  const auto post = [&](Duration at, Packet copy) {
    const std::size_t size = sizeof copy + copy.content.size();
    *held_up += size;
    timeline_.Post(at - now, [this, source, &to, held_up, size, copy = std::move(copy)]() mutable {
      *held_up -= size;
      Deliver(source, to, std::move(copy));
    });
  };
  const std::vector<Duration> times = wires_.Carry(from, to, now, packet.frame_size);
  if (times.size() > 1) post(times.front(), packet);
  if (!times.empty()) post(times.back(), std::move(packet));
}

void DataPlane::Deliver(TrafficCounter::End sender, const Station& to, Packet packet) {
  if (!to.Works()) return;
  const Site& site = sites_.at(to.host);
  if (packet.local.number != kMulticastQp) {
    // A device that has been restored has a new index.
    const auto same_device = [&](const Port& port) {
      return port.device.name == to.port->device.name;
    };
    const int device = *std::ranges::find_if(site.host->table.ports, same_device)->device.index;
    const auto found = site.qps.find({device, packet.local.number});
    if (found != site.qps.end()) HandOver(sender, to, *found->second, std::move(packet));
    return;
  }
  const auto group = groups_.find(packet.path.local_gid);
  if (group == groups_.end() || !group->second.contains(&to)) return;
  for (const QpName member : group->second.at(&to)) {
    HandOver(sender, to, *site.qps.at(member), packet);
  }
}

void DataPlane::HandOver(TrafficCounter::End sender, const Station& to, const Qp& receiver,
                         Packet packet) {
  Owner& owner = receiver.tenant->owner_;
  if (receiver.iwarp || owner.backlog() > kMostWaiting) return;
  traffic_.CountPacket(sender, {&to, receiver.tenant->job_}, packet.content.size());
  packet.local = receiver.name;
  owner.OnPacket(std::move(packet));
}

void DataPlane::OnMoved(const Qp& qp, QpState state, ReadDepths depths) {
  Owner& owner = qp.tenant->owner_;
  owner.OnQpMoved(qp.name, state, depths);
  DataStream* stream = StreamOf(*qp.table, qp.name);
  if (stream == nullptr) return;
  // Destroying the QP closes the stream, so this cannot outlive the owner.
  stream->Receive([this, &owner, name = qp.name, &from = stream->peer_station(),
                   &to = stream->station()](Parcel parcel) {
    if (owner.backlog() > kMostWaitingOnStream) return false;
    // No jobs are named: the request that opened the stream has recorded them.
    traffic_.CountPacket({&from}, {&to}, parcel.content.size());
    owner.OnPacket({.local = name,
                    .port = to.port->number,
                    .frame_size = parcel.frame_size,
                    .content = std::move(parcel.content)});
    return true;
  });
}

void DataPlane::Prune(const Branch& branch, const Qp& member) {
  const auto& [gid, station] = branch;
  auto& group = groups_[gid];
  group[station].erase(member.name);
  if (group[station].empty()) group.erase(station);
  if (group.empty()) groups_.erase(gid);
}

DataPlane::Tenant::Tenant(DataPlane& plane, std::size_t host, Owner& owner, JobId job)
    : plane_(plane), host_(host), owner_(owner), job_(job) {
  plane_.sites_.at(host_).tenants.insert(this);
}

DataPlane::Tenant::~Tenant() {
  while (!qps_.empty()) DestroyQp(qps_.begin()->first);
  plane_.sites_.at(host_).tenants.erase(this);
}

Result<QpName> DataPlane::Tenant::CreateQp(int device, bool iwarp) {
  const Port* port = plane_.FindPort(host_, device);
  if (port == nullptr) {
    return Error{ErrorCode::kDeviceRemoved, fmt::format("the host has no device {}", device),
                 "list the devices again, and open one that is present", ENODEV};
  }
  if (qps_.size() >= kMostQps) {
    return Refusal(ENOMEM, fmt::format("this process has {} QPs, the most allowed", kMostQps));
  }
  QpTable& table = plane_.TableOf(host_, *port);
  const auto on_moved = [this, device](std::uint32_t number, QpState state, ReadDepths depths) {
    plane_.OnMoved(qps_.at({device, number}), state, depths);
  };
  const QpName name{device, PORTCAP_TRY(table.Create(iwarp, on_moved))};
  plane_.sites_.at(host_).qps[name] = &(qps_[name] = {this, name, &table, iwarp});
  return name;
}

Result<void> DataPlane::Tenant::JoinGroup(QpName name, int port, const Gid& group) {
  const Branch branch = PORTCAP_TRY(BranchOf(name, port, group));
  if (branch_count_ >= kMostAttachments) {
    return Refusal(ENOMEM,
                   fmt::format("this process has attached QPs to groups {} times, the most allowed",
                               kMostAttachments));
  }
  if (Find(name)->branches.insert(branch).second) ++branch_count_;
  plane_.groups_[group][branch.second].insert(name);
  return {};
}

Result<void> DataPlane::Tenant::LeaveGroup(QpName name, int port, const Gid& group) {
  const Branch branch = PORTCAP_TRY(BranchOf(name, port, group));
  Qp& qp = *Find(name);
  if (qp.branches.erase(branch) == 0) {
    return Refusal(EINVAL, fmt::format("QP {} is not in group {}", name.number, group.ToString()));
  }
  --branch_count_;
  plane_.Prune(branch, qp);
  return {};
}

void DataPlane::Tenant::MoveQp(QpName name, QpState state) {
  // The owner has checked the move, so a refusal means that the CM's own has crossed it.
  const Qp* qp = Find(name);
  if (qp != nullptr && qp->iwarp) (void)qp->table->Move(name.number, state);
}

void DataPlane::Tenant::DestroyQp(QpName name) {
  const Qp* qp = Find(name);
  if (qp == nullptr) return;
  for (const Branch& branch : qp->branches) plane_.Prune(branch, *qp);
  branch_count_ -= qp->branches.size();
  qp->table->Destroy(name.number);
  plane_.sites_.at(host_).qps.erase(name);
  qps_.erase(name);
}

void DataPlane::Tenant::Send(Packet packet) {
  const Qp* qp = Find(packet.local);
  if (qp == nullptr) return;
  if (qp->iwarp) {
    DataStream* stream = StreamOf(*qp->table, qp->name);
    if (stream != nullptr) stream->Send({std::move(packet.content), packet.frame_size, stalled_});
    return;
  }
  const Station* from = plane_.FindStation(host_, qp->name.device, packet.port);
  if (from != nullptr) plane_.Route(*qp, *from, std::move(packet));
}

DataPlane::Qp* DataPlane::Tenant::Find(QpName name) {
  const auto found = qps_.find(name);
  return found == qps_.end() ? nullptr : &found->second;
}

Result<DataPlane::Branch> DataPlane::Tenant::BranchOf(QpName name, int port, const Gid& group) {
  const Qp* qp = Find(name);
  const Station* station = plane_.FindStation(host_, name.device, port);
  if (station == nullptr) {
    return Refusal(ENODEV, fmt::format("the host has no port {} of device {}", port, name.device));
  }
  if (qp == nullptr) return Refusal(EINVAL, fmt::format("this process has no QP {}", name.number));
  if (qp->iwarp) return Refusal(EOPNOTSUPP, "iWARP has no multicast");
  return Branch{group, station};
}

}  // namespace portcap::fabric
