// The commands, one function each. Where a request has several faults, the order of the checks
// decides the errno, and is Linux's.

#include <infiniband/verbs.h>

#include <cerrno>

#include "portcap/base/errno_error.h"
#include "portcap/ucma/abi.h"
#include "portcap/ucma/newer_abi.h"
#include "portcap/ucma/pointers.h"
#include "portcap/ucma/port_query.h"
#include "portcap/ucma/server.h"

namespace portcap::ucma {
namespace {

using cma::SocketAddress;
using std::chrono::milliseconds;

constexpr std::uint32_t kMaxBacklog = 1024;

// Older programs know these replies without their last fields.
constexpr std::size_t kOldestRoute = offsetof(rdma_ucm_query_route_resp, ibdev_index);
constexpr std::size_t kOldestAddresses = offsetof(rdma_ucm_query_addr_resp, ibdev_index);

// Some commands state an address's size, which must then be exact.
template <Plain Field>
Result<SocketAddress> ReadAddress(const Field& field, std::optional<std::size_t> size = {}) {
  const std::optional<SocketAddress> address = SocketAddress::From(BytesOf(field));
  if (address && size.value_or(address->bytes().size()) == address->bytes().size()) return *address;
  return ErrnoError(EINVAL, "an address has the wrong size, or a family that the command lacks");
}

Result<void> CheckReserved(std::uint32_t field) {
  if (field != 0) return ErrnoError(EINVAL, "a reserved field is not zero");
  return {};
}

template <Plain T>
Result<T> ReadOption(ByteView value) {
  if (value.size() != sizeof(T)) return ErrnoError(EINVAL, "the option's value has the wrong size");
  return Load<T>(value);
}

Result<void> SetIdOption(cma::Id& id, std::uint32_t name, ByteView value) {
  switch (name) {
    case RDMA_OPTION_ID_TOS:
      id.SetTypeOfService(PORTCAP_TRY(ReadOption<std::uint8_t>(value)));
      return {};
    case RDMA_OPTION_ID_REUSEADDR:
      return id.SetReuseAddress(PORTCAP_TRY(ReadOption<int>(value)) != 0);
    case RDMA_OPTION_ID_AFONLY:
      return id.SetOneFamily(PORTCAP_TRY(ReadOption<int>(value)) != 0);
    case RDMA_OPTION_ID_ACK_TIMEOUT:
      return id.SetAckTimeout(PORTCAP_TRY(ReadOption<std::uint8_t>(value)));
    default:
      return ErrnoError(ENOSYS, "there is no such option");
  }
}

Result<cma::Route> ReadPrimaryPath(ByteView records) {
  constexpr std::size_t kSize = sizeof(ib_path_rec_data);
  for (; !records.empty() && records.size() % kSize == 0; records = records.subspan(kSize)) {
    const auto record = Load<ib_path_rec_data>(records);
    if (record.flags == kPrimaryPathFlags) return FromAbi(record);
  }
  return ErrnoError(EINVAL, "the value is not a list of path records with a primary one");
}

bool AsksForEvent(std::uint32_t command) {
  constexpr std::array kAsking{RDMA_USER_CM_CMD_RESOLVE_IP,    RDMA_USER_CM_CMD_RESOLVE_ADDR,
                               RDMA_USER_CM_CMD_RESOLVE_ROUTE, RDMA_USER_CM_CMD_CONNECT,
                               RDMA_USER_CM_CMD_JOIN_IP_MCAST, RDMA_USER_CM_CMD_JOIN_MCAST};
  return std::ranges::count(kAsking, command) > 0;
}

}  // namespace

// One request, while it runs.
class Commands {
 public:
  Commands(Session& session, ByteView body, std::size_t stated_size, std::span<std::byte> reply)
      : session_(session), body_(body), stated_size_(stated_size), reply_(reply) {}

  Result<void> Run(std::uint32_t command) {
    if (AsksForEvent(command)) PORTCAP_TRY(session_.CheckRoomForEvent());
    switch (command) {  // clang-format off
      case RDMA_USER_CM_CMD_CREATE_ID:     return Call(&Commands::CreateId, 4);
      case RDMA_USER_CM_CMD_DESTROY_ID:    return Call(&Commands::DestroyId, 4);
      case RDMA_USER_CM_CMD_BIND_IP:       return Call(&Commands::BindIp);
      case RDMA_USER_CM_CMD_RESOLVE_IP:    return Call(&Commands::ResolveIp);
      case RDMA_USER_CM_CMD_RESOLVE_ROUTE: return Call(&Commands::ResolveRoute);
      case RDMA_USER_CM_CMD_QUERY_ROUTE:   return Call(&Commands::QueryRoute, kOldestRoute);
      case RDMA_USER_CM_CMD_CONNECT:       return Connect();
      case RDMA_USER_CM_CMD_LISTEN:        return Call(&Commands::Listen);
      case RDMA_USER_CM_CMD_ACCEPT:        return Accept();
      case RDMA_USER_CM_CMD_REJECT:        return Call(&Commands::Reject);
      case RDMA_USER_CM_CMD_DISCONNECT:    return Call(&Commands::Disconnect);
      case RDMA_USER_CM_CMD_INIT_QP_ATTR:  return Call(&Commands::InitQpAttr, sizeof(ib_uverbs_qp_attr));
      case RDMA_USER_CM_CMD_GET_EVENT:     return Call(&Commands::GetEvent, kOldestEvent);
      case RDMA_USER_CM_CMD_GET_OPTION:    return ErrnoError(ENOSYS, "options cannot be read");
      case RDMA_USER_CM_CMD_SET_OPTION:    return Call(&Commands::SetOption);
      case RDMA_USER_CM_CMD_NOTIFY:        return Call(&Commands::Notify);
      case RDMA_USER_CM_CMD_JOIN_IP_MCAST: return Call(&Commands::JoinIpMulticast);
      case RDMA_USER_CM_CMD_LEAVE_MCAST:   return Call(&Commands::LeaveMulticast, 4);
      case RDMA_USER_CM_CMD_MIGRATE_ID:    return Call(&Commands::MigrateId);
      case RDMA_USER_CM_CMD_QUERY:         return Call(&Commands::Query);
      case RDMA_USER_CM_CMD_BIND:          return Call(&Commands::Bind);
      case RDMA_USER_CM_CMD_RESOLVE_ADDR:  return Call(&Commands::ResolveAddr);
      case RDMA_USER_CM_CMD_JOIN_MCAST:    return Call(&Commands::JoinMulticast);
      case kResolveIbServiceCommand:       return Call(&Commands::ResolveIbService);
      case kWriteCmEventCommand:           return Call(&Commands::WriteCmEvent);
      default:                             return ErrnoError(EINVAL, "there is no such command");
    }  // clang-format on
  }

 private:
  using Entry = Session::Entry;
  using Membership = Session::Membership;

  // Linux reads a whole struct however short the request is. Nothing lies beyond ours.
  template <Plain Command>
  Result<void> Call(Result<void> (Commands::*run)(const Command&), std::size_t least_reply = 0) {
    PORTCAP_TRY(NeedRoom(least_reply));
    if (body_.size() < sizeof(Command)) return ErrnoError(EINVAL, "the command is cut short");
    return (this->*run)(Load<Command>(body_));
  }

  // Older programs send CONNECT and ACCEPT without ECE, which counts only if it is whole.
  template <Plain Command>
  Result<Command> ReadWithEce() const {
    constexpr std::size_t kOldest = offsetof(Command, ece);
    if (stated_size_ < kOldest) return ErrnoError(EINVAL, "the command is cut short");
    return Load<Command>(body_.first(stated_size_ < sizeof(Command) ? kOldest : sizeof(Command)));
  }

  Result<void> NeedRoom(std::size_t size) const {
    if (reply_.size() < size) return ErrnoError(ENOSPC, "there is no room for the reply");
    return {};
  }

  // As much as there is room for.
  template <Plain Reply>
  Result<void> Answer(const Reply& reply, std::size_t at = 0) {
    std::copy_n(BytesOf(reply).data(), std::min(sizeof reply, reply_.size() - at),
                reply_.subspan(at).data());
    return {};
  }

  Server& server() const { return session_.server_; }

  Result<cma::Id*> FindId(std::uint32_t number) const {
    return PORTCAP_TRY(session_.Find(number))->id.get();
  }

  Result<void> CreateId(const rdma_ucm_create_id& command) {
    const std::optional<cma::PortSpace> space = FromNumber<cma::PortSpace>(command.ps);
    if (!space) return ErrnoError(EINVAL, "there is no such port space");
    PORTCAP_TRY(session_.CheckRoomForId());
    const cma::QpType qp_type{command.qp_type};
    const Entry& entry = session_.Add(server().manager_.CreateId(*space, qp_type), command.uid);
    return Answer(rdma_ucm_create_id_resp{entry.number});
  }

  Result<void> DestroyId(const rdma_ucm_destroy_id& command) {
    Entry& entry = *PORTCAP_TRY(session_.FindAny(command.id));
    const rdma_ucm_destroy_id_resp reply{entry.events_read};
    session_.Destroy(entry);
    return Answer(reply);
  }

  Result<void> MigrateId(const rdma_ucm_migrate_id& command) {
    const auto from = server().sessions_.find(command.fd);
    if (from == server().sessions_.end() ||
        from->second->client_.identity != session_.client_.identity) {
      return ErrnoError(ENOENT, "this process has no such channel");
    }
    Entry& entry = *PORTCAP_TRY(from->second->Find(command.id));
    session_.TakeOver(entry);
    return Answer(rdma_ucm_migrate_resp{entry.events_read});
  }

  Result<void> GetEvent(const rdma_ucm_get_event&) {
    return Answer(PORTCAP_TRY(session_.NextEvent()));
  }

  Result<void> SetOption(const rdma_ucm_set_option& command) {
    const ByteView rest = body_.subspan(sizeof command);
    if (command.optlen > rest.size()) return ErrnoError(EINVAL, "the option's value is cut short");
    const ByteView value = rest.first(command.optlen);
    Entry& entry = *PORTCAP_TRY(session_.Find(command.id));
    if (command.level == RDMA_OPTION_ID) return SetIdOption(*entry.id, command.optname, value);
    if (command.level != RDMA_OPTION_IB || command.optname != RDMA_OPTION_IB_PATH) {
      return ErrnoError(ENOSYS, "there is no such option");
    }
    PORTCAP_TRY(entry.id->SetRoute(PORTCAP_TRY(ReadPrimaryPath(value))));
    Session::OnEvent(entry, {.type = CmEventType::kRouteResolved});
    return {};
  }

  Result<void> BindIp(const rdma_ucm_bind_ip& command) {
    const SocketAddress address = PORTCAP_TRY(ReadAddress(command.addr));
    return PORTCAP_TRY(FindId(command.id))->Bind(address);
  }

  Result<void> Bind(const rdma_ucm_bind& command) {
    PORTCAP_TRY(CheckReserved(command.reserved));
    const SocketAddress address = PORTCAP_TRY(ReadAddress(command.addr, command.addr_size));
    return PORTCAP_TRY(FindId(command.id))->Bind(address);
  }

  Result<void> ResolveIp(const rdma_ucm_resolve_ip& command) {
    std::optional<SocketAddress> source;
    if (command.src_addr.sin6_family != 0) source = PORTCAP_TRY(ReadAddress(command.src_addr));
    const SocketAddress destination = PORTCAP_TRY(ReadAddress(command.dst_addr));
    return PORTCAP_TRY(FindId(command.id))
        ->ResolveAddress(source, destination, milliseconds(command.timeout_ms));
  }

  Result<void> ResolveAddr(const rdma_ucm_resolve_addr& command) {
    PORTCAP_TRY(CheckReserved(command.reserved));
    if (command.src_size != 0) PORTCAP_TRY(ReadAddress(command.src_addr, command.src_size));
    const SocketAddress destination = PORTCAP_TRY(ReadAddress(command.dst_addr, command.dst_size));
    cma::Id& id = *PORTCAP_TRY(FindId(command.id));
    // It is the family, and not the size, that says whether there is a source.
    const std::optional<SocketAddress> source = SocketAddress::From(BytesOf(command.src_addr));
    if (!source && command.src_addr.ss_family != 0 && id.state() != cma::Id::State::kBound) {
      return ErrnoError(EAFNOSUPPORT, "the source is of an unknown family");
    }
    return id.ResolveAddress(source, destination, milliseconds(command.timeout_ms));
  }

  Result<void> ResolveRoute(const rdma_ucm_resolve_route& command) {
    return PORTCAP_TRY(FindId(command.id))->ResolveRoute(milliseconds(command.timeout_ms));
  }

  // No service registers with the fabric's subnet administrator.
  Result<void> ResolveIbService(const ResolveIbServiceCommand& command) {
    Entry& entry = *PORTCAP_TRY(session_.Find(command.id));
    const Port* port = entry.id->port();
    if (port == nullptr || entry.id->state() != cma::Id::State::kBound) {
      return ErrnoError(EINVAL, "the id is not bound to a port, or has gone further");
    }
    if (!port->Has(Cap::kIbSa))
      return ErrnoError(EOPNOTSUPP, "the port has no subnet administrator");
    return Raise(entry,
                 {.event = kAddrinfoErrorEvent, .status = static_cast<std::uint32_t>(-ENOENT)});
  }

  Result<void> WriteCmEvent(const WriteCmEventCommand& command) {
    if (command.event != kUserEvent && command.event != kInternalEvent) {
      return ErrnoError(EINVAL, "a program may write only its own kinds of event");
    }
    rdma_ucm_event_resp event{.event = command.event, .status = command.status};
    std::ranges::copy(BytesOf(command.argument), WritableBytesOf(event.param).begin());
    return Raise(*PORTCAP_TRY(session_.Find(command.id)), event);
  }

  Result<void> Raise(Entry& entry, const rdma_ucm_event_resp& event) {
    if (entry.uid == 0) return ErrnoError(EINVAL, "the id has not been accepted");
    PORTCAP_TRY(session_.CheckRoomForEvent());
    session_.Queue(entry, nullptr, entry.number, event);
    return {};
  }

  Result<void> Listen(const rdma_ucm_listen& command) {
    Entry& entry = *PORTCAP_TRY(session_.Find(command.id));
    const std::uint32_t backlog =
        command.backlog == 0 ? kMaxBacklog : std::min(command.backlog, kMaxBacklog);
    return entry.id->Listen(backlog, std::bind_front(Session::OnRequest, std::ref(entry)));
  }

  Result<void> Connect() {
    const auto command = PORTCAP_TRY(ReadWithEce<rdma_ucm_connect>());
    if (command.conn_param.valid == 0)
      return ErrnoError(EINVAL, "the parameters are not marked valid");
    return PORTCAP_TRY(FindId(command.id))->Connect(FromAbi(command.conn_param, command.ece));
  }

  Result<void> Accept() {
    const auto command = PORTCAP_TRY(ReadWithEce<rdma_ucm_accept>());
    Entry& entry = *PORTCAP_TRY(session_.Find(command.id));
    if (command.conn_param.valid == 0) return entry.id->Confirm();
    PORTCAP_TRY(entry.id->Accept(FromAbi(command.conn_param, command.ece)));
    entry.uid = command.uid;
    return {};
  }

  Result<void> Reject(const rdma_ucm_reject& command) {
    using enum ib::RejectReason;
    const auto reason = command.reason == 0 ? kConsumerDefined : ib::RejectReason{command.reason};
    if (reason != kConsumerDefined && reason != kVendorOptionNotSupported) {
      return ErrnoError(EINVAL, "a program may give only reject reason 28 or 35");
    }
    return PORTCAP_TRY(FindId(command.id))
        ->Reject(reason, BytesOf(command.private_data).first(command.private_data_len));
  }

  Result<void> Disconnect(const rdma_ucm_disconnect& command) {
    return PORTCAP_TRY(FindId(command.id))->Disconnect();
  }

  Result<void> Notify(const rdma_ucm_notify& command) {
    cma::QpEvent notice = cma::QpEvent::kOther;
    if (command.event == IBV_EVENT_COMM_EST) notice = cma::QpEvent::kDataArrived;
    if (command.event == IBV_EVENT_PATH_MIG) notice = cma::QpEvent::kPathMigrated;
    return PORTCAP_TRY(FindId(command.id))->Notify(notice);
  }

  Result<void> InitQpAttr(const rdma_ucm_init_qp_attr& command) {
    if (command.qp_state > IBV_QPS_ERR) return ErrnoError(EINVAL, "there is no such QP state");
    return Answer(PORTCAP_TRY(PORTCAP_TRY(FindId(command.id))->QpAttributes(command.qp_state)));
  }

  Result<void> QueryRoute(const rdma_ucm_query& command) {
    return Answer(DescribeRoute(*PORTCAP_TRY(FindId(command.id))));
  }

  Result<void> Query(const rdma_ucm_query& command) {
    const cma::Id& id = *PORTCAP_TRY(FindId(command.id));
    if (command.option == RDMA_USER_CM_QUERY_PATH) return QueryPath(id.ends().route);
    if (command.option > RDMA_USER_CM_QUERY_GID)
      return ErrnoError(ENOSYS, "there is no such query");
    PORTCAP_TRY(NeedRoom(kOldestAddresses));
    const auto describe =
        command.option == RDMA_USER_CM_QUERY_GID ? DescribeGids : DescribeAddresses;
    return Answer(describe(id, server().manager_.quirks()));
  }

  // The count, and then as many whole records as fit.
  Result<void> QueryPath(const std::optional<cma::Route>& route) {
    const std::array<std::uint32_t, 2> head{route ? 1U : 0U};
    PORTCAP_TRY(NeedRoom(sizeof head));
    if (route && reply_.size() >= sizeof head + sizeof(ib_path_rec_data)) {
      PORTCAP_TRY(Answer(ToAbi(*route), sizeof head));
    }
    return Answer(head);
  }

  Result<void> JoinIpMulticast(const rdma_ucm_join_ip_mcast& command) {
    const SocketAddress group = PORTCAP_TRY(ReadAddress(command.addr));
    PORTCAP_TRY(NeedRoom(sizeof(rdma_ucm_create_id_resp)));
    return Join(command.id, command.uid, group, RDMA_MC_JOIN_FLAG_FULLMEMBER);
  }

  Result<void> JoinMulticast(const rdma_ucm_join_mcast& command) {
    PORTCAP_TRY(ReadAddress(command.addr));
    PORTCAP_TRY(NeedRoom(sizeof(rdma_ucm_create_id_resp)));
    if (command.join_flags > RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER) {
      return ErrnoError(EINVAL, "there is no such kind of membership");
    }
    return Join(command.id, command.uid, PORTCAP_TRY(ReadAddress(command.addr, command.addr_size)),
                command.join_flags);
  }

  Result<void> Join(std::uint32_t number, std::uint64_t uid, const SocketAddress& group,
                    std::uint16_t kind) {
    Entry& entry = *PORTCAP_TRY(session_.Find(number));
    PORTCAP_TRY(session_.CheckRoomForMembership());
    Membership& membership = session_.Join(entry, uid);
    Result<cma::Id::Membership> joined =
        entry.id->Join(group, std::bind_front(Session::OnJoin, std::ref(membership)),
                       kind == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER);
    if (!joined) {
      session_.Leave(membership);
      return joined.error();
    }
    membership.joined = *std::move(joined);
    return Answer(rdma_ucm_create_id_resp{membership.number});
  }

  Result<void> LeaveMulticast(const rdma_ucm_destroy_id& command) {
    Membership* membership = server().memberships_.Find(command.id);
    if (membership == nullptr) return ErrnoError(ENOENT, "there is no such membership");
    PORTCAP_TRY(session_.Find(membership->member->number));
    const rdma_ucm_destroy_id_resp reply{membership->events_read};
    session_.Leave(*membership);
    return Answer(reply);
  }

  Session& session_;
  const ByteView body_;
  const std::size_t stated_size_;
  const std::span<std::byte> reply_;
};

Result<void> Session::Execute(ByteView request, std::span<std::byte> reply) {
  const auto header = Load<rdma_ucm_cmd_hdr>(request);
  if (header.out > reply.size())
    return ErrnoError(EFAULT, "there is less room than the header says");
  if (sizeof header + header.in > request.size()) {
    return ErrnoError(EINVAL, "the request is shorter than its header says");
  }
  reply = reply.first(header.out);
  if (header.cmd == kQueryPortCommand) {
    return AnswerPortQuery(server_.manager_.host()->table, request, reply);
  }
  return Commands(*this, request.subspan(sizeof header), header.in, reply).Run(header.cmd);
}

}  // namespace portcap::ucma
