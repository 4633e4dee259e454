#include "portcap/ucma/cm_id.h"

#include <endian.h>
#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>

#include <array>
#include <cerrno>
#include <limits>

#include "portcap/base/blocking_io.h"

namespace portcap {
namespace {

// Events say which id they are for, so the uid carries nothing. But the kernel drops those of 0.
constexpr std::uint64_t kUid = 1;
constexpr std::uint32_t kNoDevice = std::numeric_limits<std::uint32_t>::max();

// From <infiniband/verbs.h>, which this folder does without.
constexpr std::uint32_t kQpInit = 1;
constexpr std::uint32_t kQpRtr = 2;
constexpr std::uint32_t kQpRts = 3;

constexpr std::string_view kReadEvent = "read an rdma_cm event";
constexpr std::string_view kQueryId = "query an rdma_cm id";
constexpr std::string_view kQueryQp = "get the QP's attributes";

// A command with room for its reply.
template <Plain Body, Plain Reply>
struct Exchange {
  Exchange(std::uint32_t number, const Body& body, const Reply& preset = {})
      : request{{number, sizeof body, sizeof reply}, body}, reply(preset) {}

  Channel::Command command() { return {BytesOf(request), WritableBytesOf(reply)}; }
  int RunOn(Channel& channel) { return channel.Execute(command().request, command().reply); }

  struct {
    rdma_ucm_cmd_hdr header;
    Body body;
  } request;
  Reply reply;
};

struct EventExchange : Exchange<rdma_ucm_get_event, rdma_ucm_event_resp> {
  EventExchange() : Exchange(RDMA_USER_CM_CMD_GET_EVENT, {}) {}
};

Exchange<rdma_ucm_query, rdma_ucm_query_addr_resp> AskBinding(std::uint32_t id,
                                                              std::uint32_t option) {
  return {RDMA_USER_CM_CMD_QUERY, {.id = id, .option = option}, {.ibdev_index = kNoDevice}};
}

Exchange<rdma_ucm_init_qp_attr, ib_uverbs_qp_attr> AskQp(std::uint32_t id, std::uint32_t state) {
  return {RDMA_USER_CM_CMD_INIT_QP_ATTR, {.id = id, .qp_state = state}};
}

// `action` completes "cannot ...".
template <Plain Command>
Result<void> Run(Channel& channel, std::string_view action, std::uint32_t number,
                 const Command& command, std::span<std::byte> reply = {}, ByteView trailer = {}) {
  struct {
    rdma_ucm_cmd_hdr header;
    Command command;
    std::array<std::byte, sizeof(int)> trailer;
  } request{{number, sizeof command, static_cast<std::uint16_t>(reply.size())}, command};
  std::ranges::copy(trailer, std::span(request.trailer).first(trailer.size()).begin());
  const ByteView used =
      BytesOf(request).first(sizeof request.header + sizeof command + trailer.size());
  if (const int os_error = channel.Execute(used, reply)) return SystemError(action, os_error);
  return {};
}

std::uint16_t SizeOf(const sockaddr_storage& address) {
  constexpr std::uint16_t kSizeOfSockaddrIb = 48;
  if (address.ss_family == AF_INET) return sizeof(sockaddr_in);
  return address.ss_family == AF_INET6 ? sizeof(sockaddr_in6) : kSizeOfSockaddrIb;
}

__kernel_sockaddr_storage ToAbi(const sockaddr_storage& address) {
  return Load<__kernel_sockaddr_storage>(BytesOf(address));
}

rdma_ucm_ece ToAbi(const Ece& ece) { return {.vendor_id = ece.vendor, .attr_mod = ece.options}; }

// The CMA refuses a time limit of zero.
std::uint32_t TimeLimit(const Deadline& deadline) {
  return static_cast<std::uint32_t>(std::max(deadline.RemainingMilliseconds(), 1));
}

// The ABI's length field is one byte.
template <typename Message>
Result<void> SetPrivateData(Message& message, ByteView data) {
  if (data.size() > std::numeric_limits<std::uint8_t>::max()) {
    return SystemError("send more than 255 bytes of private data", EINVAL);
  }
  std::ranges::copy(data, WritableBytesOf(message.private_data).begin());
  message.private_data_len = static_cast<std::uint8_t>(data.size());
  return {};
}

Result<rdma_ucm_conn_param> ToAbi(const CmParameters& parameters) {
  rdma_ucm_conn_param abi{.qp_num = parameters.qp_number,
                          .srq = parameters.uses_srq,
                          .responder_resources = parameters.responder_resources,
                          .initiator_depth = parameters.initiator_depth,
                          .retry_count = parameters.retries,
                          .rnr_retry_count = parameters.not_ready_retries,
                          .valid = 1};
  PORTCAP_TRY(SetPrivateData(abi, parameters.private_data));
  return abi;
}

CmEvent FromAbi(const rdma_ucm_event_resp& event) {
  const rdma_ucm_conn_param& peer = event.param.conn;
  const ByteView data = BytesOf(peer.private_data).first(peer.private_data_len);
  return {.type = static_cast<CmEventType>(event.event),
          .id = event.id,
          .status = static_cast<int>(event.status),
          .parameters = {.qp_number = peer.qp_num,
                         .initiator_depth = peer.initiator_depth,
                         .responder_resources = peer.responder_resources,
                         .retries = peer.retry_count,
                         .not_ready_retries = peer.rnr_retry_count,
                         .uses_srq = peer.srq != 0,
                         .ece = {event.ece.vendor_id, event.ece.attr_mod},
                         .private_data = {data.begin(), data.end()}},
          .datagram = {event.param.ud.qkey, event.param.ud.ah_attr}};
}

CmBinding FromAbi(const rdma_ucm_query_addr_resp& reply) {
  CmBinding binding{.node_guid = be64toh(reply.node_guid),
                    .port = reply.port_num,
                    .source = Load<sockaddr_storage>(BytesOf(reply.src_addr)),
                    .destination = Load<sockaddr_storage>(BytesOf(reply.dst_addr))};
  if (reply.port_num != 0 && reply.ibdev_index != kNoDevice) {
    binding.device_index = static_cast<int>(reply.ibdev_index);
  }
  return binding;
}

}  // namespace

Result<std::optional<CmEvent>> TakeEvent(Channel& channel) {
  EventExchange event;
  const int os_error = event.RunOn(channel);
  if (os_error == EAGAIN) return std::nullopt;
  if (os_error != 0) return SystemError(kReadEvent, os_error);
  return FromAbi(event.reply);
}

Result<void> TakeEvents(Channel& channel, const std::function<void(CmEvent)>& deliver) {
  constexpr std::size_t kMaxCount = 16;
  // Mostly there is one, and the second command then finds the end.
  for (std::size_t count = 2;; count = kMaxCount) {
    std::array<std::optional<EventExchange>, kMaxCount> events;
    std::array<Channel::Command, kMaxCount> commands;
    for (std::size_t i = 0; i < count; ++i) commands[i] = events[i].emplace().command();
    const auto [done, os_error] = channel.ExecuteSome(std::span(commands).first(count));
    for (std::size_t i = 0; i < done; ++i) deliver(FromAbi(events[i]->reply));
    if (os_error != 0 && os_error != EAGAIN) return SystemError(kReadEvent, os_error);
    if (done < count) return {};
  }
}

Result<std::optional<CmEvent>> AwaitEvent(Channel& channel, const Deadline& deadline) {
  do {
    if (std::optional<CmEvent> event = PORTCAP_TRY(TakeEvent(channel))) return event;
  } while (PORTCAP_TRY(WaitReadable({channel.ready_fd()}, deadline)));
  return std::nullopt;
}

Result<CmId> CmId::Create(std::shared_ptr<Channel> channel, PortSpace space) {
  const auto number =
      static_cast<std::uint16_t>(space == PortSpace::kTcp ? RDMA_PS_TCP : RDMA_PS_UDP);
  const rdma_ucm_create_id command{.uid = kUid, .ps = number};
  rdma_ucm_create_id_resp created{};
  PORTCAP_TRY(Run(*channel, "create an rdma_cm id", RDMA_USER_CM_CMD_CREATE_ID, command,
                  WritableBytesOf(created)));
  return CmId(std::move(channel), created.id);
}

CmId CmId::Adopt(std::shared_ptr<Channel> channel, const CmEvent& request) {
  return {std::move(channel), request.id};
}

CmId& CmId::operator=(CmId other) noexcept {
  std::swap(channel_, other.channel_);
  std::swap(id_, other.id_);
  return *this;
}

CmId::~CmId() {
  if (!channel_) return;
  rdma_ucm_destroy_id_resp unused{};
  (void)Run(*channel_, "destroy an rdma_cm id", RDMA_USER_CM_CMD_DESTROY_ID,
            rdma_ucm_destroy_id{.id = id_}, WritableBytesOf(unused));
}

Result<void> CmId::MigrateTo(std::shared_ptr<Channel> channel) {
  rdma_ucm_migrate_resp unused{};
  PORTCAP_TRY(Run(*channel, "move an id to another channel", RDMA_USER_CM_CMD_MIGRATE_ID,
                  rdma_ucm_migrate_id{.id = id_, .fd = channel_->handle()},
                  WritableBytesOf(unused)));
  channel_ = std::move(channel);
  return {};
}

Result<void> CmId::SetOption(std::uint32_t name, ByteView value) {
  const rdma_ucm_set_option command{.id = id_,
                                    .level = RDMA_OPTION_ID,
                                    .optname = name,
                                    .optlen = static_cast<std::uint32_t>(value.size())};
  return Run(*channel_, "set an option", RDMA_USER_CM_CMD_SET_OPTION, command, {}, value);
}

Result<void> CmId::RestrictToFamily() { return SetOption(RDMA_OPTION_ID_AFONLY, BytesOf(1)); }

Result<void> CmId::SetTypeOfService(std::uint8_t type) {
  return SetOption(RDMA_OPTION_ID_TOS, BytesOf(type));
}

Result<void> CmId::SetAckTimeout(std::uint8_t time_code) {
  return SetOption(RDMA_OPTION_ID_ACK_TIMEOUT, BytesOf(time_code));
}

Result<void> CmId::Bind(const sockaddr_storage& address) {
  return Run(*channel_, "bind", RDMA_USER_CM_CMD_BIND,
             rdma_ucm_bind{.id = id_, .addr_size = SizeOf(address), .addr = ToAbi(address)});
}

Result<void> CmId::Listen(int backlog) {
  return Run(*channel_, "listen", RDMA_USER_CM_CMD_LISTEN,
             rdma_ucm_listen{.id = id_, .backlog = static_cast<std::uint32_t>(backlog)});
}

Result<void> CmId::ResolveAddress(const std::optional<sockaddr_storage>& source,
                                  const sockaddr_storage& destination, const Deadline& deadline) {
  const rdma_ucm_resolve_addr command{.id = id_,
                                      .timeout_ms = TimeLimit(deadline),
                                      .src_size = source ? SizeOf(*source) : std::uint16_t{0},
                                      .dst_size = SizeOf(destination),
                                      .src_addr = ToAbi(source.value_or(sockaddr_storage{})),
                                      .dst_addr = ToAbi(destination)};
  return Run(*channel_, "resolve the address", RDMA_USER_CM_CMD_RESOLVE_ADDR, command);
}

Result<void> CmId::ResolveRoute(const Deadline& deadline) {
  return Run(*channel_, "resolve the route", RDMA_USER_CM_CMD_RESOLVE_ROUTE,
             rdma_ucm_resolve_route{.id = id_, .timeout_ms = TimeLimit(deadline)});
}

Result<void> CmId::Connect(const CmParameters& parameters) {
  const rdma_ucm_conn_param offer = PORTCAP_TRY(ToAbi(parameters));
  return Run(*channel_, "connect", RDMA_USER_CM_CMD_CONNECT,
             rdma_ucm_connect{.conn_param = offer, .id = id_, .ece = ToAbi(parameters.ece)});
}

Result<void> CmId::Accept(const CmParameters& parameters) {
  const rdma_ucm_conn_param answer = PORTCAP_TRY(ToAbi(parameters));
  return Run(
      *channel_, "accept", RDMA_USER_CM_CMD_ACCEPT,
      rdma_ucm_accept{.uid = kUid, .conn_param = answer, .id = id_, .ece = ToAbi(parameters.ece)});
}

Result<void> CmId::Disconnect() {
  return Run(*channel_, "disconnect", RDMA_USER_CM_CMD_DISCONNECT, rdma_ucm_disconnect{.id = id_});
}

Result<void> CmId::Join(const sockaddr_storage& group) {
  const rdma_ucm_join_mcast command{
      .uid = kUid, .id = id_, .addr_size = SizeOf(group), .addr = ToAbi(group)};
  rdma_ucm_create_id_resp unused{};
  return Run(*channel_, "join the group", RDMA_USER_CM_CMD_JOIN_MCAST, command,
             WritableBytesOf(unused));
}

Result<void> CmId::Reject(ByteView private_data) {
  rdma_ucm_reject command{.id = id_};
  PORTCAP_TRY(SetPrivateData(command, private_data));
  return Run(*channel_, "reject", RDMA_USER_CM_CMD_REJECT, command);
}

Result<void> CmId::Confirm() {
  return Run(*channel_, "confirm the connection", RDMA_USER_CM_CMD_ACCEPT,
             rdma_ucm_accept{.id = id_});
}

Result<CmBinding> CmId::QueryBinding() const { return Query(RDMA_USER_CM_QUERY_ADDR); }
Result<CmBinding> CmId::QueryGids() const { return Query(RDMA_USER_CM_QUERY_GID); }

Result<CmBinding> CmId::Query(std::uint32_t option) const {
  auto query = AskBinding(id_, option);
  if (const int os_error = query.RunOn(*channel_)) return SystemError(kQueryId, os_error);
  return FromAbi(query.reply);
}

Result<ib_uverbs_qp_attr> CmId::QueryQpAttributes(std::uint32_t state) const {
  auto query = AskQp(id_, state);
  if (const int os_error = query.RunOn(*channel_)) return SystemError(kQueryQp, os_error);
  return query.reply;
}

Result<std::pair<CmBinding, std::optional<ib_uverbs_qp_attr>>> CmId::QueryBindingAndInit() const {
  auto binding = AskBinding(id_, RDMA_USER_CM_QUERY_ADDR);
  auto init = AskQp(id_, kQpInit);
  const auto [done, os_error] =
      channel_->ExecuteSome(std::array{binding.command(), init.command()});
  if (done == 0) return SystemError(kQueryId, os_error);
  return std::pair(FromAbi(binding.reply), done == 2 ? std::optional(init.reply) : std::nullopt);
}

Result<std::pair<ib_uverbs_qp_attr, ib_uverbs_qp_attr>> CmId::QueryRtrAndRts() const {
  auto rtr = AskQp(id_, kQpRtr);
  auto rts = AskQp(id_, kQpRts);
  const auto [done, os_error] = channel_->ExecuteSome(std::array{rtr.command(), rts.command()});
  if (done == 0) return SystemError(kQueryQp, os_error);
  return std::pair(rtr.reply, done == 2 ? rts.reply : PORTCAP_TRY(QueryQpAttributes(kQpRts)));
}

}  // namespace portcap
