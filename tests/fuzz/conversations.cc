#include "portcap/tests/fuzz/conversations.h"

#include <infiniband/verbs.h>
#include <rdma/rdma_user_cm.h>

#include "portcap/ucma/port_query.h"
#include "portcap/wire/octets.h"

namespace portcap::fuzz {
namespace {

// Ids get the lowest free number.
enum : std::uint32_t { kListener, kCaller, kCalled };

template <Plain Command>
Bytes Request(std::uint32_t number, const Command& command, ByteView value = {}) {
  const rdma_ucm_cmd_hdr header{number, sizeof command, sizeof(rdma_ucm_event_resp)};
  Bytes request;
  for (const ByteView part : {BytesOf(header), BytesOf(command), value}) {
    octets::Append(request, part);
  }
  return request;
}

template <Plain T>
Bytes Option(std::uint32_t level, std::uint32_t name, const T& value) {
  return Request(
      RDMA_USER_CM_CMD_SET_OPTION,
      rdma_ucm_set_option{.id = kCaller, .level = level, .optname = name, .optlen = sizeof value},
      BytesOf(value));
}

struct Place {
  explicit Place(const Endpoint& endpoint)
      : address(Load<__kernel_sockaddr_storage>(BytesOf(endpoint.ToSockaddr()))),
        size(FamilyOf(endpoint.address) == Family::kInet    ? 16
             : FamilyOf(endpoint.address) == Family::kInet6 ? 28
                                                            : 48) {}

  __kernel_sockaddr_storage address;
  std::uint16_t size;
};

Bytes GetEvent() { return Request(RDMA_USER_CM_CMD_GET_EVENT, rdma_ucm_get_event{}); }

// Until one id listens, and another has resolved its address.
Conversation Resolving(const Address& own, std::uint16_t space) {
  const Place at({own, 7471});
  const auto create = [&](std::uint64_t uid) {
    return Request(RDMA_USER_CM_CMD_CREATE_ID,
                   rdma_ucm_create_id{.uid = uid, .ps = space, .qp_type = IBV_QPT_RC});
  };
  return {create(1),
          Request(RDMA_USER_CM_CMD_BIND,
                  rdma_ucm_bind{.id = kListener, .addr_size = at.size, .addr = at.address}),
          Request(RDMA_USER_CM_CMD_LISTEN, rdma_ucm_listen{kListener, 1}),
          create(2),
          Option(RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, 1),
          Request(RDMA_USER_CM_CMD_RESOLVE_ADDR,
                  rdma_ucm_resolve_addr{
                      .id = kCaller, .timeout_ms = 9, .dst_size = at.size, .dst_addr = at.address}),
          GetEvent()};
}

Conversation operator+(Conversation first, const Conversation& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

std::vector<Conversation> ConversationsAt(const Address& own, std::uint32_t qp) {
  const Conversation calling{
      Request(RDMA_USER_CM_CMD_RESOLVE_ROUTE, rdma_ucm_resolve_route{kCaller, 9}), GetEvent(),
      Request(RDMA_USER_CM_CMD_CONNECT,
              rdma_ucm_connect{.conn_param = {.qp_num = qp, .private_data_len = 5, .valid = 1},
                               .id = kCaller}),
      GetEvent()};
  const Bytes accept = Request(
      RDMA_USER_CM_CMD_ACCEPT,
      rdma_ucm_accept{.uid = 3, .conn_param = {.qp_num = qp + 1, .valid = 1}, .id = kCalled});
  const Conversation connecting{
      Request(RDMA_USER_CM_CMD_INIT_QP_ATTR,
              rdma_ucm_init_qp_attr{.id = kCalled, .qp_state = IBV_QPS_RTR}),
      accept,
      GetEvent(),
      Request(RDMA_USER_CM_CMD_NOTIFY, rdma_ucm_notify{kCalled, IBV_EVENT_COMM_EST}),
      Request(RDMA_USER_CM_CMD_ACCEPT, rdma_ucm_accept{.id = kCaller}),
      Request(RDMA_USER_CM_CMD_QUERY_ROUTE, rdma_ucm_query{.id = kCaller}),
      Request(RDMA_USER_CM_CMD_MIGRATE_ID, rdma_ucm_migrate_id{.id = kCalled, .fd = 1}),
      Request(RDMA_USER_CM_CMD_DISCONNECT, rdma_ucm_disconnect{kCaller}),
      Request(RDMA_USER_CM_CMD_DESTROY_ID, rdma_ucm_destroy_id{.id = kCalled})};

  const auto ip = Load<sockaddr_in6>(BytesOf(Place({own, 0}).address));
  const Conversation refusing{
      Request(RDMA_USER_CM_CMD_REJECT, rdma_ucm_reject{.id = kCalled, .private_data_len = 5}),
      Request(RDMA_USER_CM_CMD_QUERY,
              rdma_ucm_query{.id = kCaller, .option = RDMA_USER_CM_QUERY_PATH}),
      Option(RDMA_OPTION_IB, RDMA_OPTION_IB_PATH,
             ib_path_rec_data{.flags = IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL}),
      Request(RDMA_USER_CM_CMD_BIND_IP, rdma_ucm_bind_ip{.addr = ip, .id = kCaller}),
      Request(RDMA_USER_CM_CMD_RESOLVE_IP, rdma_ucm_resolve_ip{ip, ip, kCaller, 9}),
      Request(kQueryPortCommand, PortQuery{.device_index = 7, .port_number = 1})};

  const Place group({*IpAddress::Parse("239.1.2.3")});
  const Conversation joining{
      Request(RDMA_USER_CM_CMD_JOIN_MCAST,
              rdma_ucm_join_mcast{
                  .uid = 4, .id = kCaller, .addr_size = group.size, .addr = group.address}),
      Request(RDMA_USER_CM_CMD_JOIN_IP_MCAST,
              rdma_ucm_join_ip_mcast{
                  .uid = 5, .addr = Load<sockaddr_in6>(BytesOf(group.address)), .id = kCaller}),
      GetEvent(),
      Request(RDMA_USER_CM_CMD_QUERY,
              rdma_ucm_query{.id = kCaller, .option = RDMA_USER_CM_QUERY_ADDR}),
      Request(RDMA_USER_CM_CMD_QUERY,
              rdma_ucm_query{.id = kCaller, .option = RDMA_USER_CM_QUERY_GID}),
      Request(RDMA_USER_CM_CMD_LEAVE_MCAST, rdma_ucm_destroy_id{})};

  const Conversation reliable = Resolving(own, RDMA_PS_TCP) + calling;
  const Conversation datagrams = Resolving(own, RDMA_PS_UDP);
  return {reliable + connecting, reliable + refusing, datagrams + calling + Conversation{accept},
          datagrams + joining};
}

}  // namespace portcap::fuzz
