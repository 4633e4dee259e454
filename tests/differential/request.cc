#include "portcap/tests/differential/request.h"

#include <endian.h>
#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>

#include <stdexcept>

namespace portcap::differential {
namespace {

constexpr std::array<std::string_view, kCommandCount> kCommandNames = {
    "create",    "destroy",    "bind_ip",    "resolve_ip", "resolve_route", "query_route",
    "connect",   "listen",     "accept",     "reject",     "disconnect",    "init_qp_attr",
    "get_event", "get_option", "set_option", "notify",     "join_ip",       "leave",
    "migrate",   "query",      "bind",       "resolve",    "join"};

// Longer than any sequence, so that a lookup which nobody answers stays open.
constexpr std::uint64_t kDefaultTimeoutMs = 600'000;
constexpr std::uint32_t kUsablePath = IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL;

struct SockaddrIb {
  std::uint16_t family;
  std::uint16_t pkey;
  std::uint32_t flowinfo;
  Gid gid;
  std::uint64_t service;
  std::uint64_t service_mask;
  std::uint64_t scope;
};

struct WirePath {
  std::uint64_t service;
  Gid destination;
  Gid source;
  std::uint16_t destination_lid;
  std::uint16_t source_lid;
  std::uint32_t flow_and_hops;
  std::uint8_t traffic_class;
  std::uint8_t reversible_and_count;
  std::uint16_t pkey;
  std::uint16_t qos_and_level;
  std::uint8_t mtu;
  std::uint8_t rate;
  std::uint8_t lifetime;
  std::uint8_t preference;
};

template <Plain T>
Bytes CopyOf(const T& value) {
  return {BytesOf(value).begin(), BytesOf(value).end()};
}

void Append(Bytes& bytes, ByteView more) { bytes.insert(bytes.end(), more.begin(), more.end()); }

class Encoder {
 public:
  Encoder(const Step& step, const Rig& rig, Names& names) : step_(step), rig_(rig), names_(names) {}

  Bytes Encode() {
    if (step_.verb == "set_path") return Finish(RDMA_USER_CM_CMD_SET_OPTION, SetPath());
    if (step_.verb == "command") return Finish(Get<std::uint32_t>("number"), {});
    const auto* name = std::ranges::find(kCommandNames, step_.verb);
    if (name == kCommandNames.end()) throw std::runtime_error("unknown verb: " + step_.ToString());
    const auto command = static_cast<std::uint32_t>(name - kCommandNames.begin());
    return Finish(command, BodyOf(command));
  }

 private:
  struct Body {
    Bytes bytes;
    std::size_t reply_size = 0;
    Bytes value;  // Of an option.
  };

  template <typename T = std::uint32_t>
  T Get(std::string_view key, std::uint64_t otherwise = 0) const {
    return static_cast<T>(step_.Number(key, otherwise));
  }

  std::uint32_t Id() { return names_.Id(step_.subject); }
  std::uint64_t Uid() { return step_.Number("uid", names_.NewUid()); }

  Bytes Finish(std::uint32_t command, const Body& body) const {
    Bytes request = CopyOf(rdma_ucm_cmd_hdr{command, Get<std::uint16_t>("in", body.bytes.size()),
                                            Get<std::uint16_t>("out", body.reply_size)});
    Append(request, body.bytes);
    Append(request, body.value);
    request.resize(step_.Number("length", request.size()));
    return request;
  }

  Body BodyOf(std::uint32_t command) {
    constexpr std::size_t kOneNumber = sizeof(std::uint32_t);
    switch (command) {
      case RDMA_USER_CM_CMD_CREATE_ID:
        return {CopyOf(rdma_ucm_create_id{.uid = Uid(),
                                          .ps = Get<std::uint16_t>("ps", RDMA_PS_TCP),
                                          .qp_type = Get<std::uint8_t>("type", IBV_QPT_RC)}),
                kOneNumber};
      case RDMA_USER_CM_CMD_DESTROY_ID:
      case RDMA_USER_CM_CMD_LEAVE_MCAST:
        return {CopyOf(rdma_ucm_destroy_id{.id = Id()}), kOneNumber};
      case RDMA_USER_CM_CMD_BIND_IP:
        return {CopyOf(rdma_ucm_bind_ip{.addr = IpAt("at"), .id = Id()})};
      case RDMA_USER_CM_CMD_BIND:
        return {CopyOf(rdma_ucm_bind{Id(), Get<std::uint16_t>("size", SizeAt("at")),
                                     Get<std::uint16_t>("reserved"), AnyAt("at")})};
      case RDMA_USER_CM_CMD_RESOLVE_IP:
        return {CopyOf(rdma_ucm_resolve_ip{IpAt("from"), IpAt("to"), Id(), Timeout()})};
      case RDMA_USER_CM_CMD_RESOLVE_ADDR:
        return {CopyOf(rdma_ucm_resolve_addr{Id(), Timeout(), SizeAt("from"),
                                             Get<std::uint16_t>("size", SizeAt("to")),
                                             Get("reserved"), AnyAt("from"), AnyAt("to")})};
      case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
        return {CopyOf(rdma_ucm_resolve_route{Id(), Timeout()})};
      case RDMA_USER_CM_CMD_QUERY_ROUTE:
        return {CopyOf(rdma_ucm_query{.id = Id()}), sizeof(rdma_ucm_query_route_resp)};
      case RDMA_USER_CM_CMD_QUERY:
        return {CopyOf(rdma_ucm_query{.id = Id(), .option = Get("what")}),
                sizeof(rdma_ucm_query_addr_resp)};
      case RDMA_USER_CM_CMD_CONNECT:
        return {CopyOf(rdma_ucm_connect{Parameters(), Id(), Get("reserved"), Ece()})};
      case RDMA_USER_CM_CMD_LISTEN:
        return {CopyOf(rdma_ucm_listen{Id(), Get("backlog")})};
      case RDMA_USER_CM_CMD_ACCEPT:
        return {CopyOf(rdma_ucm_accept{Uid(), Parameters(), Id(), Get("reserved"), Ece()})};
      case RDMA_USER_CM_CMD_REJECT:
        return {CopyOf(WithData(rdma_ucm_reject{.id = Id(), .reason = Get<__u8>("reason")}))};
      case RDMA_USER_CM_CMD_DISCONNECT:
      case RDMA_USER_CM_CMD_GET_OPTION:
        return {CopyOf(rdma_ucm_disconnect{Id()})};
      case RDMA_USER_CM_CMD_INIT_QP_ATTR:
        return {CopyOf(rdma_ucm_init_qp_attr{.id = Id(), .qp_state = Get("state")}),
                sizeof(ib_uverbs_qp_attr)};
      case RDMA_USER_CM_CMD_GET_EVENT:
        return {CopyOf(rdma_ucm_get_event{}), sizeof(rdma_ucm_event_resp)};
      case RDMA_USER_CM_CMD_SET_OPTION:
        return SetOption();
      case RDMA_USER_CM_CMD_NOTIFY:
        return {CopyOf(rdma_ucm_notify{Id(), Get("event", IBV_EVENT_COMM_EST)})};
      case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
        return {CopyOf(rdma_ucm_join_ip_mcast{0, Uid(), IpAt("at"), Id()}), kOneNumber};
      case RDMA_USER_CM_CMD_JOIN_MCAST:
        return {CopyOf(rdma_ucm_join_mcast{0, Uid(), Id(), Get<std::uint16_t>("size", SizeAt("at")),
                                           Get<std::uint16_t>("flags"), AnyAt("at")}),
                kOneNumber};
      default:
        return {CopyOf(rdma_ucm_migrate_id{0, Id(), names_.Handle(Get("from", 1))}), kOneNumber};
    }
  }

  std::uint32_t Timeout() const { return Get("ms", kDefaultTimeoutMs); }
  rdma_ucm_ece Ece() const { return {Get("vendor"), Get("modifier")}; }

  // The whole array is filled, so that reading past the length shows.
  template <typename T>
  T WithData(T message) const {
    message.private_data_len = Get<std::uint8_t>("data");
    std::uint8_t next = 0;
    for (std::uint8_t& byte : message.private_data) byte = next++;
    return message;
  }

  rdma_ucm_conn_param Parameters() {
    rdma_ucm_conn_param parameters = WithData(rdma_ucm_conn_param{});
    parameters.valid = Get<std::uint8_t>("valid", 1);
    const bool needs_qp = parameters.valid != 0 && step_.Text("qpn").empty();
    parameters.qp_num = needs_qp ? names_.QpNumber(step_.Text("qp")) : Get("qpn");
    parameters.qkey = Get("qkey");
    parameters.srq = Get<std::uint8_t>("srq");
    parameters.responder_resources = Get<std::uint8_t>("resources");
    parameters.initiator_depth = Get<std::uint8_t>("depth");
    parameters.flow_control = Get<std::uint8_t>("flow");
    parameters.retry_count = Get<std::uint8_t>("retry");
    parameters.rnr_retry_count = Get<std::uint8_t>("rnr");
    return parameters;
  }

  Body Option(std::uint32_t level, std::uint32_t name, Bytes value) {
    value.resize(step_.Number("size", value.size()));
    const auto size = static_cast<std::uint32_t>(value.size());
    return {CopyOf(rdma_ucm_set_option{0, Id(), Get("level", level), name, size}), 0, value};
  }

  Body SetOption() {
    const std::uint32_t name = Get("option");
    const bool one_byte = name == RDMA_OPTION_ID_TOS || name == RDMA_OPTION_ID_ACK_TIMEOUT;
    return Option(RDMA_OPTION_ID, name,
                  one_byte ? CopyOf(Get<std::uint8_t>("value", 1)) : CopyOf(Get("value", 1)));
  }

  // A path between the id's GIDs, as the last of `paths` records. No two fields are alike.
  Body SetPath() {
    constexpr std::uint8_t kExactly = 0x80;
    const auto route = Load<rdma_ucm_query_route_resp>(names_.RouteOf(step_.subject));
    const std::uint16_t lid = htobe16(static_cast<std::uint16_t>(rig_.port().lid.value_or(0)));
    const WirePath path{.service = htobe64(0x1234),
                        .destination = Load<Gid>(BytesOf(route.ib_route[0].dgid)),
                        .source = Load<Gid>(BytesOf(route.ib_route[0].sgid)),
                        .destination_lid = lid,
                        .source_lid = lid,
                        .flow_and_hops = htobe32(0x54321U << 8 | Get("value", 1)),
                        .traffic_class = 0x28,
                        .reversible_and_count = 0x81,
                        .pkey = htobe16(Get<std::uint16_t>("pkey", kDefaultPkey.value)),
                        .qos_and_level = htobe16(0x0075),
                        .mtu = kExactly | IBV_MTU_512,
                        .rate = kExactly | IBV_RATE_20_GBPS,
                        .lifetime = kExactly | 17,
                        .preference = 9};
    ib_path_rec_data record{.flags = Get("flags", kUsablePath)};
    std::memcpy(record.path_rec, &path, sizeof path);
    Bytes records((Get("paths", 1) - 1) * sizeof record);
    Append(records, BytesOf(record));
    return Option(RDMA_OPTION_IB, Get("option", RDMA_OPTION_IB_PATH), records);
  }

  // "ADDRESS@PORT", exactly as long as its family's struct.
  Bytes SockaddrAt(std::string_view key) {
    const std::string_view text = step_.Text(key);
    if (text.empty()) return {};
    if (text == "unix") return CopyOf(sockaddr{.sa_family = AF_UNIX});
    const std::size_t at = text.find('@');
    const Address address = rig_.AddressNamed(text.substr(0, at));
    const std::uint16_t port =
        at == std::string_view::npos ? 0 : names_.PortNumber(text.substr(at + 1));
    if (const auto* ib = std::get_if<IbAddress>(&address)) {
      return CopyOf(SockaddrIb{AF_IB, htobe16(Get<std::uint16_t>("pkey", ib->pkey.value)),
                               htobe32(Get("flowinfo")), ib->gid,
                               htobe64(step_.Number("prefix", RDMA_PS_TCP) << 16 | port),
                               htobe64(step_.Number("mask", ~0ULL))});
    }
    const sockaddr_storage storage = Endpoint{address, port}.ToSockaddr();
    if (storage.ss_family == AF_INET) return CopyOf(Load<sockaddr_in>(BytesOf(storage)));
    auto ipv6 = Load<sockaddr_in6>(BytesOf(storage));
    ipv6.sin6_flowinfo = htobe32(Get("flowinfo"));
    return CopyOf(ipv6);
  }

  sockaddr_in6 IpAt(std::string_view key) { return Load<sockaddr_in6>(SockaddrAt(key)); }
  __kernel_sockaddr_storage AnyAt(std::string_view key) {
    return Load<__kernel_sockaddr_storage>(SockaddrAt(key));
  }
  std::uint16_t SizeAt(std::string_view key) {
    return static_cast<std::uint16_t>(SockaddrAt(key).size());
  }

  const Step& step_;
  const Rig& rig_;
  Names& names_;
};

}  // namespace

std::string_view CommandName(std::uint32_t command) {
  return command < kCommandCount ? kCommandNames.at(command) : "an unknown command";
}

Bytes Encode(const Step& step, const Rig& rig, Names& names) {
  return Encoder(step, rig, names).Encode();
}

}  // namespace portcap::differential
