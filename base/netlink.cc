#include "portcap/base/netlink.h"

#include <fmt/core.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <unistd.h>

#include <cerrno>

#include "portcap/base/descriptors.h"

namespace portcap {
namespace {

constexpr int kDumpAttempts = 100;
// The kernel fills a dump's datagrams up to this size, so there is no need to peek at each.
constexpr std::size_t kMaxDatagramSize = 32768;

// The kernel clears as much memory for each datagram of a dump as the reader has room for, and
// nldev sends one for each device. Only rtnetlink needs more than a page.
std::size_t BufferSize(int protocol) {
  return protocol == NETLINK_RDMA ? static_cast<std::size_t>(getpagesize()) : kMaxDatagramSize;
}

Error NetlinkError(int code) {
  if (code == -NLE_DUMP_INTR) {
    return {.code = ErrorCode::kUnavailable,
            .cause = "the network kept changing while it was being read",
            .remedy = "try again",
            .os_error = EAGAIN};
  }
  return {.code = ErrorCode::kUnavailable,
          .cause = fmt::format("netlink: {}", nl_geterror(code)),
          .remedy = "check that the kernel, and any sandbox, allow netlink sockets"};
}

ByteView View(const void* data, int size) {
  return {static_cast<const std::byte*>(data), static_cast<std::size_t>(size)};
}

int KeepReply(nl_msg* message, void* replies) {
  const nlmsghdr* header = nlmsg_hdr(message);
  const ByteView payload = View(nlmsg_data(header), nlmsg_datalen(header));
  static_cast<std::vector<Bytes>*>(replies)->emplace_back(payload.begin(), payload.end());
  return NL_OK;
}

// Returns a negative libnl code on failure.
int Send(nl_sock* socket, const Netlink::Request& request, int flags) {
  const std::unique_ptr<nl_msg, void (*)(nl_msg*)> message(nlmsg_alloc_simple(request.type, flags),
                                                           nlmsg_free);
  if (!message) return -NLE_NOMEM;
  if (!request.header.empty()) {
    void* header = nlmsg_reserve(message.get(), request.header.size(), NLMSG_ALIGNTO);
    if (header == nullptr) return -NLE_NOMEM;
    std::memcpy(header, request.header.data(), request.header.size());
  }
  for (const auto& [type, payload] : request.attributes) {
    const int code = nla_put(message.get(), type, static_cast<int>(payload.size()), payload.data());
    if (code < 0) return code;
  }
  return nl_send_auto(socket, message.get());
}

}  // namespace

std::vector<ByteView> Attributes::All(int type) const {
  std::vector<ByteView> payloads;
  int left = static_cast<int>(bytes_.size());
  for (const auto* attribute = reinterpret_cast<const nlattr*>(bytes_.data());
       nla_ok(attribute, left) != 0; attribute = nla_next(attribute, &left)) {
    if (nla_type(attribute) != type) continue;
    payloads.push_back(View(nla_data(attribute), nla_len(attribute)));
  }
  return payloads;
}

std::optional<ByteView> Attributes::Find(int type) const {
  const nlattr* attribute = nla_find(reinterpret_cast<const nlattr*>(bytes_.data()),
                                     static_cast<int>(bytes_.size()), type);
  if (attribute == nullptr) return std::nullopt;
  return View(nla_data(attribute), nla_len(attribute));
}

std::optional<std::string> Attributes::Text(int type) const {
  const std::optional<ByteView> payload = Find(type);
  return payload ? std::optional(std::string(TextOf(*payload))) : std::nullopt;
}

NetlinkPayload& NetlinkPayload::Put(int type, ByteView value) {
  const nlattr header{static_cast<std::uint16_t>(sizeof header + value.size()),
                      static_cast<std::uint16_t>(type)};
  return Append(BytesOf(header)).Append(value);
}

NetlinkPayload& NetlinkPayload::PutText(int type, const std::string& text) {
  return Put(type, std::as_bytes(std::span(text.c_str(), text.size() + 1)));
}

NetlinkPayload& NetlinkPayload::Append(ByteView bytes) {
  const std::size_t start = bytes_.size();
  bytes_.resize(NLMSG_ALIGN(start + bytes.size()));
  std::ranges::copy(bytes, std::span(bytes_).subspan(start).begin());
  return *this;
}

Netlink::Netlink(nl_sock* socket) : socket_(socket, nl_socket_free) {}

Result<Netlink> Netlink::Open(int protocol) {
  Netlink netlink(nl_socket_alloc());
  nl_sock* socket = netlink.socket_.get();
  if (socket == nullptr) return NetlinkError(-NLE_NOMEM);
  nl_socket_disable_auto_ack(socket);
  nl_socket_disable_msg_peek(socket);
  nl_socket_set_msg_buf_size(socket, BufferSize(protocol));
  errno = 0;
  const int code = nl_connect(socket, protocol);
  if (code >= 0) return netlink;
  // libnl has no code for that.
  Error error = SystemError("open a netlink socket", errno);
  return IsOutOfDescriptors(error) ? error : NetlinkError(code);
}

Result<std::vector<Bytes>> Netlink::Ask(const Request& request) {
  int code = -NLE_DUMP_INTR;
  for (int attempt = 0; attempt < kDumpAttempts && code == -NLE_DUMP_INTR; ++attempt) {
    std::vector<Bytes> replies;
    nl_socket_modify_cb(socket_.get(), NL_CB_VALID, NL_CB_CUSTOM, KeepReply, &replies);
    code = Send(socket_.get(), request, request.dump ? NLM_F_DUMP : 0);
    if (code >= 0) code = nl_recvmsgs_default(socket_.get());
    if (code >= 0) return replies;
  }
  return NetlinkError(code);
}

Result<void> Netlink::Change(const NetlinkMessage& message, int flags) {
  const Request request{.type = message.type, .header = message.payload.bytes()};
  int code = Send(socket_.get(), request, flags | NLM_F_ACK);
  if (code >= 0) code = nl_wait_for_ack(socket_.get());
  if (code < 0 && code != -NLE_EXIST) return NetlinkError(code);
  return {};
}

Result<NetlinkListener> NetlinkListener::Open(int protocol, std::initializer_list<int> groups) {
  Fd fd(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol));
  const sockaddr_nl any{.nl_family = AF_NETLINK};
  if (!fd || bind(fd.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any) != 0) {
    return SystemError("open a netlink socket", errno);
  }
  bool joined = false;
  for (const int group : groups) {
    joined |= setsockopt(fd.get(), SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, &group, sizeof group) == 0;
  }
  if (!joined) return SystemError("join a netlink group", errno);
  return NetlinkListener(std::move(fd));
}

bool NetlinkListener::Drain(const std::function<void(ByteView)>& take) {
  Bytes buffer(kMaxDatagramSize);
  bool whole = true;
  while (true) {
    const ssize_t size = recv(fd_.get(), buffer.data(), buffer.size(), MSG_TRUNC);
    if (size == 0 || (size < 0 && errno != ENOBUFS)) return whole;
    if (size < 0 || std::cmp_greater(size, buffer.size())) {
      whole = false;
    } else {
      take(View(buffer.data(), static_cast<int>(size)));
    }
  }
}

std::vector<std::pair<int, ByteView>> MessagesIn(ByteView datagram) {
  std::vector<std::pair<int, ByteView>> messages;
  int left = static_cast<int>(datagram.size());
  // libnl only reads through the pointer.
  for (auto* header = reinterpret_cast<nlmsghdr*>(const_cast<std::byte*>(datagram.data()));
       nlmsg_ok(header, left) != 0; header = nlmsg_next(header, &left)) {
    messages.emplace_back(header->nlmsg_type, View(nlmsg_data(header), nlmsg_datalen(header)));
  }
  return messages;
}

}  // namespace portcap
