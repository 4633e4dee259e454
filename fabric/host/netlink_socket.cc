#include "portcap/fabric/host/netlink_socket.h"

#include <linux/netlink.h>
#include <sys/socket.h>

#include <cerrno>

#include "portcap/fabric/host/request.h"

namespace portcap::fabric::host {

std::vector<NetlinkSocket::Pending> NetlinkSocket::Take(ByteView datagram) {
  if (datagram.size() == sizeof(Subscription)) {
    const auto [group, joined] = Load<Subscription>(datagram);
    groups_.erase(group);
    if (joined != 0) groups_.insert(group);
    return {};
  }
  std::vector<Pending> requests;
  for (const auto& [type, payload] : MessagesIn(datagram)) {
    const ByteView whole(payload.data() - sizeof(nlmsghdr), payload.size() + sizeof(nlmsghdr));
    const int flags = Load<nlmsghdr>(whole).nlmsg_flags;
    if ((flags & NLM_F_REQUEST) == 0) continue;
    requests.push_back({{type, (flags & NLM_F_DUMP) != 0, payload}, whole});
  }
  return requests;
}

void NetlinkSocket::Reply(const Pending& request, const NetlinkAnswer& answer) {
  const auto asked = Load<nlmsghdr>(request.whole);
  const auto queue = [&](int type, int flags, ByteView payload) {
    Queue(type, flags, asked.nlmsg_seq, port_id_, payload);
  };
  const bool dump = answer && request.query.dump;
  if (answer) {
    for (const NetlinkMessage& message : *answer) {
      queue(message.type, dump ? NLM_F_MULTI : 0, message.payload.bytes());
    }
  }
  if (dump) {
    queue(NLMSG_DONE, NLM_F_MULTI, BytesOf(0));
  } else if (!answer || (asked.nlmsg_flags & NLM_F_ACK) != 0) {
    queue(NLMSG_ERROR, NLM_F_CAPPED,
          BytesOf(nlmsgerr{answer ? 0 : -answer.error().os_error, asked}));
  }
  Flush();
}

void NetlinkSocket::Announce(const NetlinkNotice& notice) {
  constexpr std::size_t kMaxQueued = 4096;
  if (!groups_.contains(notice.group) || queue_.size() >= kMaxQueued) return;
  Queue(notice.message.type, 0, 0, 0, notice.message.payload.bytes());
  Flush();
}

// As on Linux, the parts of a dump share datagrams of up to a page, and its end has its own.
void NetlinkSocket::Queue(int type, int flags, std::uint32_t sequence, std::uint32_t port_id,
                          ByteView payload) {
  constexpr std::size_t kPage = 4096;
  const nlmsghdr header{static_cast<std::uint32_t>(sizeof header + payload.size()),
                        static_cast<std::uint16_t>(type), static_cast<std::uint16_t>(flags),
                        sequence, port_id};
  const ByteView last = queue_.empty() ? ByteView() : queue_.back().bytes();
  const auto before = Load<nlmsghdr>(last);
  const bool joins = flags == NLM_F_MULTI && before.nlmsg_flags == flags &&
                     before.nlmsg_type == type && type != NLMSG_DONE &&
                     last.size() + header.nlmsg_len <= kPage;
  (joins ? queue_.back() : queue_.emplace_back()).Append(BytesOf(header)).Append(payload);
}

void NetlinkSocket::Flush() {
  for (; !queue_.empty(); queue_.pop_front()) {
    const ByteView next = queue_.front().bytes();
    const auto sent = send(connection_, next.data(), next.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN) break;
  }
  poller_.Modify(connection_, queue_.empty() ? EPOLLIN : EPOLLOUT);
}

}  // namespace portcap::fabric::host
