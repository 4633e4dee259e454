#include "portcap/cma/multicast.h"

#include <algorithm>
#include <cerrno>

#include "portcap/base/errno_error.h"
#include "portcap/cma/attach.h"
#include "portcap/cma/route.h"

namespace portcap::cma {
namespace {

constexpr std::uint32_t kUdpQkey = 0x01234567;
constexpr std::uint32_t kMulticastQp = 0xffffff;
constexpr int kNotSupportedInternally = 524;  // Linux's ENOTSUPP, which has no name outside it.

// Bytes 2 and 3 of a group's GID say who made it.
constexpr std::uint8_t kIpv4Signature = 0x40;
constexpr std::uint8_t kIpv6Signature = 0x60;
constexpr std::uint8_t kAdministratorSignature = 0xa0;
constexpr std::uint8_t kIpoibSignature = 0x1b;
constexpr std::uint8_t kRdmaCmSignature = 0x01;

// Of the id's link, but in the id's partition, which a loopback address may have changed.
Gid BroadcastGid(const Addressing& ends) {
  Gid gid = ends.broadcast_gid;
  gid.bytes[4] = static_cast<std::uint8_t>(ends.pkey.value >> 8);
  gid.bytes[5] = static_cast<std::uint8_t>(ends.pkey.value);
  return gid;
}

// IPoIB joins it when its link comes up, and all other groups take after it.
Result<Group> BroadcastGroup(const HostContext& context, const Addressing& ends) {
  const Port& port = ends.cm_port->port;
  if (!port.Has(Cap::kIbMcast)) return ErrnoError(ENODEV, "the port has no IPoIB broadcast group");
  const auto has_joined = [&](const Link& link) {
    return link.up && link.arp_type == ArpType::kInfiniBand &&
           GidOf(link.broadcast) == BroadcastGid(ends);
  };
  if (std::ranges::any_of(context.host->links, has_joined)) {
    if (Result<Group> group = context.network.FindGroup(port, {BroadcastGid(ends), ends.pkey})) {
      return group;
    }
  }
  return ErrnoError(EADDRNOTAVAIL,
                    "the id is on no IPoIB link that has joined its broadcast group");
}

// An IPv6 address can carry a GID that the subnet administrator gave out.
bool IsAssignedGid(const Gid& gid) {
  const auto& bytes = gid.bytes;
  return bytes[0] == 0xff && bytes[1] >> 4 == 1 && bytes[2] == kAdministratorSignature &&
         bytes[3] == kIpoibSignature;
}

Gid InfinibandGroupOf(const SocketAddress& group, const Addressing& ends) {
  if (group.IsUnspecific()) return {};  // Asks for a new one.
  if (group.Is(Family::kIb) || IsAssignedGid(group.ib().gid)) return group.ib().gid;
  Gid gid = IpoibGroupOf(group.ip(), BroadcastGid(ends));
  if (ends.space == PortSpace::kUdp) gid.bytes[3] = kRdmaCmSignature;
  return gid;
}

Event Joined(const Addressing& ends, const ib::PathRecord& path) {
  return {.type = CmEventType::kMulticastJoin,
          .peer = {.qp_number = kMulticastQp, .qkey = ends.qkey},
          .address = AddressHandleFor(ends, path, true)};
}

JoinOutcome Refused(int os_error) {
  return {{.type = CmEventType::kMulticastError, .status = -os_error}};
}

Result<JoinOutcome> JoinThroughAdministrator(const HostContext& context, Addressing& ends,
                                             const SocketAddress& address, bool send_only) {
  PORTCAP_TRY(BroadcastGroup(context, ends));
  if (ends.qkey == 0) PORTCAP_TRY(UseDefaultQkey(context, ends));
  const Port& port = ends.cm_port->port;
  const GroupKey key{InfinibandGroupOf(address, ends), send_only};
  const std::shared_ptr<GroupQkeys> qkeys = ends.cm_port->groups;
  if (const auto member = qkeys->find(key); member != qkeys->end() && member->second != ends.qkey) {
    return Refused(EINVAL);
  }
  const Result<Group> group = context.network.FindGroup(port, {key.gid, ends.pkey, ends.qkey});
  if (!group) return Refused(group.error().os_error);
  const auto leave = [qkeys, entry = qkeys->emplace(key, ends.qkey)](void*) {
    qkeys->erase(entry);
  };
  return JoinOutcome{
      Joined(ends, {.remote_gid = group->gid, .remote_lid = group->lid, .rate = group->rate}),
      {nullptr, leave}};
}

Result<Event> JoinOnEthernet(const HostContext& context, Addressing& ends,
                             const SocketAddress& group) {
  constexpr std::uint8_t kRoutedHopLimit = 64;
  if (group.IsAny()) return ErrnoError(EINVAL, "nobody gives out new groups on RoCE");
  PORTCAP_TRY(RoceMtu(*context.host, ends));
  const bool routable = DefaultGidType(ends.cm_port->port) == GidType::kRoceV2;
  if (routable && !group.Is(Family::kInet) && context.Has(Quirk::kNoIpv6MulticastOnRoce)) {
    return ErrnoError(kNotSupportedInternally, "Linux joins only IPv4 groups on RoCE v2");
  }
  if (ends.qkey == 0) ends.qkey = kUdpQkey;
  // The source has to be a GID of the port's. Linux gives no status when it is not.
  if (ends.source.IsLoopback()) return Event{.type = CmEventType::kMulticastError};
  ib::PathRecord path{.remote_gid = group.ib().gid,
                      .hop_limit = routable ? kRoutedHopLimit : std::uint8_t{1}};
  if (group.IsLoopback()) {
    path.remote_gid = {};
  } else if (!routable && group.Is(Family::kInet)) {
    // RoCE v1 has no IPv4 header, so the GID itself must be a multicast one: ff0e::ffff:a.b.c.d.
    path.remote_gid.bytes[0] = 0xff;
    path.remote_gid.bytes[1] = 0x0e;
  }
  return Joined(ends, path);
}

}  // namespace

// RFC 4391: the broadcast group's scope and pkey, then the low 28 or 80 bits of the address.
Gid IpoibGroupOf(const IpAddress& address, const Gid& broadcast) {
  const bool ipv4 = address.family == Family::kInet;
  Gid gid = address.ToGid();
  if (ipv4) {
    gid.bytes[10] = gid.bytes[11] = 0;
    gid.bytes[12] &= 0x0f;
  }
  const std::array<std::uint8_t, 6> head{
      0xff,
      static_cast<std::uint8_t>(0x10 | (broadcast.bytes[1] & 0xf)),
      ipv4 ? kIpv4Signature : kIpv6Signature,
      kIpoibSignature,
      broadcast.bytes[4],
      broadcast.bytes[5]};
  std::ranges::copy(head, gid.bytes.begin());
  return gid;
}

Result<void> UseDefaultQkey(const HostContext& context, Addressing& ends) {
  ends.qkey =
      ends.space == PortSpace::kIpoib ? PORTCAP_TRY(BroadcastGroup(context, ends)).qkey : kUdpQkey;
  return {};
}

Result<void> UseQkey(Addressing& ends, std::uint32_t qkey) {
  if (qkey == 0 || (ends.qkey != 0 && ends.qkey != qkey)) {
    return ErrnoError(EINVAL, "the qkey is zero, or not the one that the id already has");
  }
  ends.qkey = qkey;
  return {};
}

Result<JoinOutcome> JoinGroup(const HostContext& context, Addressing& ends,
                              const SocketAddress& group, bool send_only) {
  const Port& port = ends.cm_port->port;
  if (port.Has(Cap::kIbMcast)) return JoinThroughAdministrator(context, ends, group, send_only);
  if (port.Has(Cap::kEthAh)) return JoinOutcome{PORTCAP_TRY(JoinOnEthernet(context, ends, group))};
  return ErrnoError(ENOSYS, "the port has no multicast");
}

}  // namespace portcap::cma
