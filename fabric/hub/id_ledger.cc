#include "portcap/fabric/hub/id_ledger.h"

#include <cerrno>

#include "portcap/addr/address.h"
#include "portcap/cma/event_type.h"
#include "portcap/ucma/pointers.h"

namespace portcap::fabric::hub {
namespace {

template <Plain Command>
Command BodyOf(ByteView request) {
  return Load<Command>(request.subspan(std::min(request.size(), sizeof(rdma_ucm_cmd_hdr))));
}

// Binding to a wildcard or a loopback address picks no device.
template <Plain Field>
bool PicksDevice(const Field& field) {
  const auto endpoint = Endpoint::FromSockaddr(Load<sockaddr_storage>(BytesOf(field)));
  if (!endpoint) return false;
  const auto* ib = std::get_if<IbAddress>(&endpoint->address);
  const IpAddress ip = ib ? IpAddress::FromGid(ib->gid) : std::get<IpAddress>(endpoint->address);
  return !ip.IsAny() && !ip.IsLoopback();
}

template <Plain Reply>
int CopyReply(const Reply& answer, std::span<std::byte> reply) {
  std::ranges::copy(BytesOf(answer).first(std::min(sizeof answer, reply.size())), reply.begin());
  return 0;
}

}  // namespace

void IdLedger::Note(std::uint32_t channel, ByteView request, ByteView reply) {
  const std::uint32_t created = Load<rdma_ucm_create_id_resp>(reply).id;
  const auto note_bind = [this](const auto& bind) {
    ids_[bind.id].bound_to_device = PicksDevice(bind.addr);
  };
  switch (Load<rdma_ucm_cmd_hdr>(request).cmd) {
    case RDMA_USER_CM_CMD_CREATE_ID:
      ids_[created] = {channel, BodyOf<rdma_ucm_create_id>(request).uid};
      return;
    case RDMA_USER_CM_CMD_DESTROY_ID:
      Destroy(BodyOf<rdma_ucm_destroy_id>(request).id);
      return;
    case RDMA_USER_CM_CMD_BIND_IP:
      return note_bind(BodyOf<rdma_ucm_bind_ip>(request));
    case RDMA_USER_CM_CMD_BIND:
      return note_bind(BodyOf<rdma_ucm_bind>(request));
    case RDMA_USER_CM_CMD_RESOLVE_IP:
      ids_[BodyOf<rdma_ucm_resolve_ip>(request).id].active = true;
      return;
    case RDMA_USER_CM_CMD_RESOLVE_ADDR:
      ids_[BodyOf<rdma_ucm_resolve_addr>(request).id].active = true;
      return;
    case RDMA_USER_CM_CMD_LISTEN:
      ids_[*listeners_.insert(BodyOf<rdma_ucm_listen>(request).id).first].active = true;
      return;
    case RDMA_USER_CM_CMD_ACCEPT:
      if (const auto accept = BodyOf<rdma_ucm_accept>(request); accept.conn_param.valid != 0) {
        ids_[accept.id].uid = accept.uid;
      }
      return;
    case RDMA_USER_CM_CMD_GET_EVENT:
      return NoteEvent(channel, Load<rdma_ucm_event_resp>(reply));
    case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
      return NoteJoin(BodyOf<rdma_ucm_join_ip_mcast>(request).id, created);
    case RDMA_USER_CM_CMD_JOIN_MCAST:
      return NoteJoin(BodyOf<rdma_ucm_join_mcast>(request).id, created);
    case RDMA_USER_CM_CMD_LEAVE_MCAST:
      Leave(BodyOf<rdma_ucm_destroy_id>(request).id);
      return;
    case RDMA_USER_CM_CMD_MIGRATE_ID:
      ids_[BodyOf<rdma_ucm_migrate_id>(request).id].channel = channel;
      return;
    default:
      return;
  }
}

void IdLedger::NoteEvent(std::uint32_t channel, const rdma_ucm_event_resp& event) {
  using enum CmEventType;
  const CmEventType type{event.event};
  if (type == kConnectRequest) {  // It counts toward the listener, which it names only by uid.
    const auto listener = std::ranges::find_if(listeners_, [&](std::uint32_t number) {
      return ids_[number].channel == channel && ids_[number].uid == event.uid;
    });
    if (listener != listeners_.end()) ++ids_[*listener].events_read;
    ids_[event.id] = {.channel = channel, .active = true};
  } else if (type == kMulticastJoin || type == kMulticastError) {
    Group& group = groups_[event.id];
    ++group.events_read;
    ++ids_[group.member].events_read;
  } else {
    Id& id = ids_[event.id];
    ++id.events_read;
    if (type == kAddrError || type == kDeviceRemoval) id.active = false;
    if (type == kDeviceRemoval) id.bound_to_device = false;
  }
}

void IdLedger::NoteJoin(std::uint32_t member, std::uint32_t group) {
  groups_[group] = {member};
  ids_[member].groups.insert(group);
}

bool IdLedger::Close(std::uint32_t channel) {
  const std::size_t before = ids_.size();
  for (auto next = ids_.begin(); next != ids_.end();) {
    const auto& [number, id] = *next++;
    if (id.channel == channel) Destroy(number);
  }
  return ids_.size() < before;
}

void IdLedger::RemoveDevices() {
  for (const auto& [number, id] : ids_) {
    if (id.uid != 0 && (id.active || id.bound_to_device)) removals_[id.channel].insert(number);
  }
}

int IdLedger::Execute(std::uint32_t channel, ByteView request, std::span<std::byte> reply) {
  const std::uint32_t command = Load<rdma_ucm_cmd_hdr>(request).cmd;
  if (command == RDMA_USER_CM_CMD_GET_EVENT) return GetEvent(channel, reply);
  const bool leaving = command == RDMA_USER_CM_CMD_LEAVE_MCAST;
  if (!leaving && command != RDMA_USER_CM_CMD_DESTROY_ID) return ENXIO;

  if (reply.size() < sizeof(rdma_ucm_destroy_id_resp)) return ENOSPC;
  if (request.size() < sizeof(rdma_ucm_cmd_hdr) + sizeof(rdma_ucm_destroy_id)) return EINVAL;
  const std::uint32_t number = BodyOf<rdma_ucm_destroy_id>(request).id;
  if (leaving ? !groups_.contains(number) : !ids_.contains(number)) return ENOENT;
  if (ids_[leaving ? groups_[number].member : number].channel != channel) return EINVAL;
  return CopyReply(rdma_ucm_destroy_id_resp{leaving ? Leave(number) : Destroy(number)}, reply);
}

int IdLedger::GetEvent(std::uint32_t channel, std::span<std::byte> reply) {
  if (reply.size() < kOldestEvent) return ENOSPC;
  if (!HasEvent(channel)) return EAGAIN;
  const std::uint32_t number = *removals_[channel].begin();
  Withdraw(channel, number);
  const rdma_ucm_event_resp event{.uid = ids_[number].uid,
                                  .id = number,
                                  .event = static_cast<std::uint32_t>(CmEventType::kDeviceRemoval)};
  NoteEvent(channel, event);
  return CopyReply(event, reply);
}

std::uint32_t IdLedger::Destroy(std::uint32_t number) {
  const Id id = std::move(ids_[number]);
  ids_.erase(number);
  listeners_.erase(number);
  for (const std::uint32_t group : id.groups) groups_.erase(group);
  Withdraw(id.channel, number);
  return id.events_read;
}

std::uint32_t IdLedger::Leave(std::uint32_t group) {
  const Group left = groups_[group];
  groups_.erase(group);
  ids_[left.member].groups.erase(group);
  return left.events_read;
}

void IdLedger::Withdraw(std::uint32_t channel, std::uint32_t number) {
  const auto queue = removals_.find(channel);
  if (queue == removals_.end()) return;
  queue->second.erase(number);
  if (queue->second.empty()) removals_.erase(queue);
}

}  // namespace portcap::fabric::hub
