#include "portcap/fabric/real/roce_socket.h"

#include <endian.h>
#include <netinet/in.h>
#include <netinet/udp.h>

// It must follow libc's header.
#include <linux/in6.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "portcap/fabric/real/port_holder.h"
#include "portcap/wire/icrc.h"
#include "portcap/wire/octets.h"

namespace portcap::fabric::real {
namespace {

constexpr int kWantedBuffer = 8 << 20;  // The kernel grants up to net.core.rmem_max and wmem_max.
constexpr std::size_t kMaxQueued = 16384;  // Of the CM's. A QP's credit allows fewer.
constexpr std::size_t kMaxSegments = 64;   // In one send, which the kernel then cuts.
constexpr std::size_t kMaxSendSize = 65000;
constexpr std::size_t kDatagramsAtOnce = 32;
constexpr std::size_t kDatagramRoom = 64 << 10;
constexpr std::uint32_t kFlowBits = 0xfffff;

// Room for a message's ancillary data.
class Ancillary {
 public:
  void LendTo(msghdr& message) {
    message.msg_control = bytes_.data();
    message.msg_controllen = bytes_.size();
  }

  template <typename Value>
  void AddTo(msghdr& message, int level, int type, Value value) {
    const cmsghdr header{
        .cmsg_len = CMSG_LEN(sizeof value), .cmsg_level = level, .cmsg_type = type};
    std::memcpy(&bytes_.at(message.msg_controllen), &header, sizeof header);
    std::memcpy(&bytes_.at(message.msg_controllen + CMSG_LEN(0)), &value, sizeof value);
    message.msg_control = bytes_.data();
    message.msg_controllen += CMSG_SPACE(sizeof value);
  }

 private:
  alignas(cmsghdr) std::array<std::byte, 4 * CMSG_SPACE(sizeof(int))> bytes_{};
};

// What surrounds one packet's payload.
struct Envelope {
  std::array<std::byte, ib::kMaxHeadersSize> headers;
  std::array<std::byte, 3 + wire::kIcrcSize> trailer;
};

iovec PartOf(ByteView bytes) { return {const_cast<std::byte*>(bytes.data()), bytes.size()}; }

void Configure(const Fd& socket, Family family) {
  SetOption(socket, SOL_SOCKET, SO_RCVBUF, kWantedBuffer);
  SetOption(socket, SOL_SOCKET, SO_SNDBUF, kWantedBuffer);
  SetOption(socket, IPPROTO_UDP, UDP_GRO, 1);
  if (family == Family::kInet) {
    // With this, a socket that is not connected sends the identification 0, which the CRC covers.
    SetOption(socket, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
    SetOption(socket, IPPROTO_IP, IP_RECVTOS, 1);
    SetOption(socket, IPPROTO_IP, IP_RECVTTL, 1);
    return;
  }
  SetOption(socket, IPPROTO_IPV6, IPV6_DONTFRAG, 1);
  SetOption(socket, IPPROTO_IPV6, IPV6_AUTOFLOWLABEL, 0);
  SetOption(socket, IPPROTO_IPV6, IPV6_FLOWINFO, 1);
  SetOption(socket, IPPROTO_IPV6, IPV6_RECVHOPLIMIT, 1);
  SetOption(socket, IPPROTO_UDP, UDP_NO_CHECK6_RX, 1);  // RoCE peers may send no checksum.
}

}  // namespace

Result<std::unique_ptr<RoceSocket>> RoceSocket::Open(SocketLoop& loop, const FabricPort& port,
                                                     const IpAddress& address) {
  Fd fd = PORTCAP_TRY(OpenSocket(address.family, SOCK_DGRAM));
  Configure(fd, address.family);
  const Endpoint local{address, wire::kRoceV2Port};
  if (const int error = BindSocket(fd, local)) {
    return error == EADDRINUSE ? RocePortTaken(address)
                               : SystemError("bind " + local.ToString(), error);
  }
  auto opened = std::make_unique<RoceSocket>(loop, port, address, std::move(fd));
  PORTCAP_TRY(loop.Watch(opened->socket_.get(), [self = opened.get()](std::uint32_t events) {
    if ((events & EPOLLOUT) != 0) self->Flush();
    if (events != EPOLLOUT) self->Receive();
  }));
  return opened;
}

RoceSocket::RoceSocket(SocketLoop& loop, const FabricPort& port, const IpAddress& address,
                       Fd socket)
    : loop_(loop),
      port_(port),
      address_(address),
      link_(FindLink(loop.network.HostNow(0)->links, *port.port->netdev)->index),
      socket_(std::move(socket)),
      joiner_(loop.allocate, [this](const Packet& packet) {
        const ib::Burst burst = *ib::Burst::Decode(packet.content, packet.segment_size);
        if (!FitsPort(burst, port_)) loop_.network.traffic().CountRefusal(port_);
        loop_.network.data_plane().forwarder().Receive(port_, burst, packet);
      }) {}

void RoceSocket::Send(Packet packet, Charge charge) {
  const std::optional<ib::Burst> burst = ib::Burst::Decode(packet.content, packet.segment_size);
  if (!burst) return;
  std::deque<Outgoing>& queue = queues_[packet.local];
  if (queue.size() == kMaxQueued) return;
  queue.push_back({std::move(packet), *burst, std::move(charge), loop_.unfinished});
  if (!full_) Flush();
}

void RoceSocket::Flush() {
  while (!queues_.empty()) {
    auto next = queues_.upper_bound(last_served_);
    if (next == queues_.end()) next = queues_.begin();
    std::deque<Outgoing>& queue = next->second;
    if (!SendSome(queue.front())) break;
    last_served_ = next->first;
    if (queue.front().sent == queue.front().burst.count()) queue.pop_front();
    if (queue.empty()) queues_.erase(next);
  }
  if (std::exchange(full_, !queues_.empty()) != full_) {
    loop_.poller.Modify(socket_.get(), full_ ? EPOLLIN | EPOLLOUT : EPOLLIN);
  }
}

// Sends as many packets as the kernel can cut from one datagram: all of one size, but for a shorter
// last. It counts their identifications up from 0. False if the socket is full.
bool RoceSocket::SendSome(Outgoing& outgoing) {
  const ib::PathRecord& path = outgoing.packet.path;
  const wire::UdpFlow flow{path.local_gid, path.remote_gid, wire::kRoceV2Port};
  std::array<Envelope, kMaxSegments> envelopes;
  std::array<iovec, 3 * kMaxSegments> parts;
  std::uint16_t count = 0;
  std::size_t segment_size = 0;
  std::size_t total = 0;
  while (outgoing.sent + count < outgoing.burst.count() &&
         count < (kernel_cuts_ ? kMaxSegments : 1)) {
    const auto [headers, payload, whole] = outgoing.burst.PacketAt(outgoing.sent + count);
    const std::size_t size = ib::SizeOf(headers, payload.size()) + wire::kIcrcSize;
    if (count == 0) segment_size = size;
    if (count > 0 && (size > segment_size || total + size > kMaxSendSize)) break;
    Envelope& envelope = envelopes.at(count);
    const ByteView head(envelope.headers.data(),
                        ib::EncodeHeaders(headers, payload.size(), envelope.headers));
    envelope.trailer = {};
    const ByteView pad(envelope.trailer.data(),
                       octets::PaddedToWords(payload.size()) - payload.size());
    const std::uint32_t crc = htole32(wire::RoceV2Icrc(flow, count, {head, payload, pad}));
    std::memcpy(&envelope.trailer.at(pad.size()), &crc, sizeof crc);
    const std::size_t at = std::size_t{3} * count++;
    parts.at(at) = PartOf(head);
    parts.at(at + 1) = PartOf(payload);
    parts.at(at + 2) = PartOf({pad.data(), pad.size() + sizeof crc});
    total += size;
    if (size < segment_size) break;
  }

  const IpAddress peer = IpAddress::FromGid(path.remote_gid);
  sockaddr_storage name = Endpoint{peer.WithScope(link_), wire::kRoceV2Port}.ToSockaddr();
  msghdr message{.msg_name = &name,
                 .msg_namelen = sizeof name,
                 .msg_iov = parts.data(),
                 .msg_iovlen = std::size_t{3} * count};
  Ancillary ancillary;
  // As on Linux, the hop limit is the route's. Many programs ask for 1, and still cross routers.
  const std::uint32_t label = takes_flow_labels_ ? path.flow_label & kFlowBits : 0;
  if (address_.family == Family::kInet) {
    ancillary.AddTo(message, IPPROTO_IP, IP_TOS, int{path.traffic_class});
  } else {
    ancillary.AddTo(message, IPPROTO_IPV6, IPV6_TCLASS, int{path.traffic_class});
    ancillary.AddTo(message, IPPROTO_IPV6, IPV6_FLOWINFO, htobe32(label));
  }
  if (count > 1) {
    ancillary.AddTo(message, IPPROTO_UDP, UDP_SEGMENT, static_cast<std::uint16_t>(segment_size));
  }
  if (sendmsg(socket_.get(), &message, 0) < 0) {
    if (errno == EAGAIN) return false;
    if (errno == EINVAL && label != 0 && address_.family == Family::kInet6) {
      takes_flow_labels_ = false;  // Once any process has leased a label, all need a lease.
      return true;
    }
    if (errno == EIO && count > 1) {  // The interface computes no checksums.
      kernel_cuts_ = false;
      return true;
    }
  }
  outgoing.sent += count;  // After any other failure they are lost, as on a wire.
  return true;
}

void RoceSocket::Receive() {
  if (!room_) room_ = std::make_unique_for_overwrite<std::byte[]>(kDatagramsAtOnce * kDatagramRoom);
  std::array<mmsghdr, kDatagramsAtOnce> messages{};
  std::array<iovec, kDatagramsAtOnce> rooms{};
  std::array<sockaddr_in6, kDatagramsAtOnce> names{};
  std::array<Ancillary, kDatagramsAtOnce> ancillaries;
  for (std::size_t i = 0; i < kDatagramsAtOnce; ++i) {
    rooms[i] = {&room_[i * kDatagramRoom], kDatagramRoom};
    messages[i].msg_hdr = {&names[i], sizeof names[i], &rooms[i], 1};
    ancillaries[i].LendTo(messages[i].msg_hdr);
  }
  const int count = recvmmsg(socket_.get(), messages.data(), messages.size(), 0, nullptr);
  for (std::size_t i = 0; std::cmp_less(i, count); ++i) {
    Take(messages[i].msg_hdr, {&room_[i * kDatagramRoom], messages[i].msg_len});
  }
  joiner_.Flush();
}

// The kernel may have joined several datagrams of one size.
void RoceSocket::Take(msghdr& message, ByteView bytes) {
  const Endpoint peer = *Endpoint::FromSockaddr(Load<sockaddr_storage>(
      {static_cast<const std::byte*>(message.msg_name), message.msg_namelen}));
  ib::PathRecord path{.local_gid = address_.ToGid(),
                      .remote_gid = std::get<IpAddress>(peer.address).ToGid(),
                      .global = true,
                      .gid_type = GidType::kRoceV2,
                      .netdev = port_.port->netdev};
  std::size_t size = bytes.size();
  for (cmsghdr* each = CMSG_FIRSTHDR(&message); each != nullptr;
       each = CMSG_NXTHDR(&message, each)) {
    const ByteView data(reinterpret_cast<const std::byte*>(CMSG_DATA(each)),
                        each->cmsg_len - CMSG_LEN(0));
    const auto is = [&](int level, int type) {
      return each->cmsg_level == level && each->cmsg_type == type;
    };
    if (is(IPPROTO_UDP, UDP_GRO)) size = Load<std::uint32_t>(data);
    if (is(IPPROTO_IP, IP_TOS)) path.traffic_class = Load<std::uint8_t>(data);
    if (is(IPPROTO_IP, IP_TTL) || is(IPPROTO_IPV6, IPV6_HOPLIMIT)) {
      path.hop_limit = static_cast<std::uint8_t>(Load<int>(data));
    }
    if (is(IPPROTO_IPV6, IPV6_FLOWINFO)) {
      const std::uint32_t info = be32toh(Load<std::uint32_t>(data));
      path.flow_label = info & kFlowBits;
      path.traffic_class = static_cast<std::uint8_t>(info >> 20);
    }
  }

  const wire::UdpFlow flow{path.remote_gid, path.local_gid, peer.port};
  do {
    const ByteView datagram = bytes.first(std::min(size, bytes.size()));
    bytes = bytes.subspan(datagram.size());
    if (!wire::HasRightIcrc(flow, datagram) ||
        !joiner_.Add(path, datagram.first(datagram.size() - wire::kIcrcSize))) {
      loop_.network.traffic().CountRefusal(port_);
    }
  } while (!bytes.empty());
}

}  // namespace portcap::fabric::real
