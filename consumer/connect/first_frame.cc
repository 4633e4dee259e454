#include "portcap/consumer/connect/first_frame.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <netinet/in.h>

#include "portcap/base/netlink.h"
#include "portcap/capabilities/drivers.h"

namespace portcap {
namespace {

using namespace std::chrono_literals;

// Where the frame shows, only a peer that sends nothing meets the limit, so it can be generous.
constexpr Duration kLimitIfSeen = 1s;
constexpr Duration kLimitIfUnseen = 100ms;

// The header and revision 2's read depths.
constexpr std::size_t kMpaRequestOverhead = 24;

// Empty if the kernel does not show that socket.
std::optional<std::uint64_t> TcpBytesReceived(const Endpoint& local, const Endpoint& peer) {
  const auto* own = std::get_if<IpAddress>(&local.address);
  const auto* other = std::get_if<IpAddress>(&peer.address);
  Result<Netlink> netlink = Netlink::Open(NETLINK_SOCK_DIAG);
  if (own == nullptr || other == nullptr || !netlink) return std::nullopt;

  inet_diag_req_v2 query{.sdiag_family = static_cast<std::uint8_t>(own->family),
                         .sdiag_protocol = IPPROTO_TCP,
                         .idiag_ext = 1 << (INET_DIAG_INFO - 1),
                         .id = {.idiag_sport = htons(local.port),
                                .idiag_dport = htons(peer.port),
                                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
  std::ranges::copy(BytesOf(own->bytes), WritableBytesOf(query.id.idiag_src).begin());
  std::ranges::copy(BytesOf(other->bytes), WritableBytesOf(query.id.idiag_dst).begin());
  const auto replies = netlink->Ask({.type = SOCK_DIAG_BY_FAMILY, .header = BytesOf(query)});
  if (!replies || replies->empty()) return std::nullopt;

  // Where there is no such connection, the kernel answers for a listener on that port.
  const Bytes& reply = replies->front();
  const auto info = AttributesAfter<inet_diag_msg>(reply).Get<tcp_info>(INET_DIAG_INFO);
  if (!info || Load<inet_diag_msg>(reply).id.idiag_dport == 0) return std::nullopt;
  return info->tcpi_bytes_received;
}

// Each of these is empty if it cannot tell.
std::optional<bool> SocketHasFrame(const AcceptedStream& stream) {
  const std::optional<std::uint64_t> bytes = TcpBytesReceived(stream.local, stream.peer);
  if (!bytes) return std::nullopt;
  return *bytes > kMpaRequestOverhead + stream.request_data;
}

std::optional<bool> QpHasFrame(const QueuePair& queue_pair) {
  const Result<ibv_qp_attr> attributes = queue_pair.Query(IBV_QP_RQ_PSN);
  if (!attributes) return std::nullopt;
  return attributes->rq_psn != 0;
}

}  // namespace

bool MustAwaitFirstFrame(const Port& port) {
  return port.Has(Cap::kIwCm) && TraitsOf(port.device).first_frame != FirstFrame::kDeviceWaits;
}

std::function<bool()> WatchFirstFrame(const Port& port, const QueuePair& queue_pair,
                                      const AcceptedStream& stream, std::optional<Duration> limit,
                                      const Clock& clock) {
  return [&queue_pair, stream, limit, sign = TraitsOf(port.device).first_frame,
          accepted = Deadline(kForever, clock)] {
    std::optional<bool> has_come;
    if (sign == FirstFrame::kTcpSocket) has_come = SocketHasFrame(stream);
    if (sign == FirstFrame::kReceivePsn) has_come = QpHasFrame(queue_pair);
    return has_come.value_or(false) ||
           accepted.Elapsed() >= limit.value_or(has_come ? kLimitIfSeen : kLimitIfUnseen);
  };
}

}  // namespace portcap
