#include "portcap/consumer/datagram.h"

#include <fmt/core.h>

#include <map>

#include "portcap/addr/lookup.h"
#include "portcap/base/printable.h"
#include "portcap/base/text.h"
#include "portcap/base/waiter.h"
#include "portcap/consumer/connect/bind.h"
#include "portcap/consumer/connect/candidates.h"
#include "portcap/consumer/connect/explain.h"
#include "portcap/consumer/connect/from_abi.h"
#include "portcap/consumer/connect/lookup.h"
#include "portcap/consumer/connect/resolution.h"
#include "portcap/consumer/data/datagram_queue.h"
#include "portcap/consumer/data/membership.h"
#include "portcap/consumer/events/host_watch.h"
#include "portcap/consumer/events/wait_set_fd.h"

namespace portcap {
namespace {

// The kernel would bind on iWARP, and fail later with a bare errno.
Result<Path> PathFrom(const Host& host, const Address& local) {
  const auto* ip = std::get_if<IpAddress>(&local);
  if (ip != nullptr && (ip->IsAny() || ip->IsLoopback())) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = fmt::format("{} names no port for a datagram socket", ip->ToString()),
                 .remedy = "give the address of one; Resolve gives the source for a peer"};
  }
  Path path = PORTCAP_TRY(Resolve(host, local, local));
  if (path.obstacle) return *path.obstacle;
  if (path.port.Has(Cap::kIbCm)) return path;
  return Error{.code = ErrorCode::kUnsupported,
               .cause = fmt::format("{} carries no datagrams", path.port.Name()),
               .remedy = "use a connection, or an InfiniBand or RoCE port"};
}

Result<IpAddress> GroupOf(std::string_view text) {
  const std::optional<IpAddress> group = IpAddress::Parse(Trim(text));
  if (group && group->IsMulticast()) return *group;
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = fmt::format("\"{}\" is not a multicast address", Printable(text)),
               .remedy = "give one such as 239.1.2.3 or ff0e::1"};
}

Result<void> AskToJoin(CmId& id, const IpAddress& group, const Port& port) {
  constexpr int kNotSupported = 524;  // The kernel's own errno, which the C library does not know.
  Result<void> asked = id.Join(Endpoint{group}.ToSockaddr());
  if (asked || asked.error().os_error != kNotSupported) return asked;
  return Error{
      .code = ErrorCode::kUnsupported,
      .cause = fmt::format("Linux joins no IPv6 group over RoCE v2, as on {}", port.Name()),
      .remedy = "use an IPv4 address and group",
      .os_error = kNotSupported};
}

}  // namespace

class DatagramSocket::State {
 public:
  State(Environment environment, HostWatch watch, Path path, const Endpoint& local,
        std::shared_ptr<Channel> channel, CmId id, DatagramQueue queue)
      : environment_(std::move(environment)),
        watch_(std::move(watch)),
        path_(std::make_shared<const Path>(std::move(path))),
        local_(local),
        channel_(std::move(channel)),
        id_(std::move(id)),
        queue_(std::move(queue)) {}

  const Endpoint& local() const { return local_; }
  DatagramQueue& queue() { return queue_; }
  Result<int> fd() { return WaitSetFd::FdOf(wait_set_fd_); }
  Waiter Start(const Wait& wait) const { return Waiter(wait, *environment_.clock); }

  Result<Destination, ConnectError> Find(std::string_view text, Waiter waiter) {
    const Deadline& deadline = waiter.deadline();
    const Lookup lookup = PORTCAP_TRY(Lookup::Start({std::string(text)}, watch_.host()));
    std::optional<std::vector<Endpoint>> peers;
    while (!(peers = PORTCAP_TRY(lookup.Poll(deadline)))) PORTCAP_TRY(Sleep(waiter, lookup));
    const std::vector<Candidate> ways =
        FindCandidates(*environment_.resource_cache->PathsOn(watch_.shared_host()), *peers,
                       {.source = local_.address});
    const Endpoint& peer = ways.front().peer;
    SharedPath path = PORTCAP_TRY(ways.front().path);

    IdEventQueue cm_events = PORTCAP_TRY(IdEventQueue::Create(environment_, PortSpace::kUdp));
    Resolution resolution(environment_, cm_events, path, peer, local_.address, deadline);
    while (!PORTCAP_TRY(resolution.Advance(watch_))) PORTCAP_TRY(Sleep(waiter, resolution));
    const auto answer = Await(cm_events, cm_events.id().Connect({}),
                              {CmEventType::kEstablished, CmEventType::kUnreachable}, peer, waiter);
    if (!answer) return ExplainLookup(answer.error(), peer);
    return PORTCAP_TRY(DestinationIn(*answer));
  }

  Result<Destination, ConnectError> Join(const IpAddress& group, Waiter waiter) {
    const std::string name = group.ToString();
    if (groups_.contains(name)) return groups_.at(name).destination();
    IdEventQueue cm_events = PORTCAP_TRY(IdEventQueue::Create(environment_, PortSpace::kUdp));
    PORTCAP_TRY(cm_events.UsePrivateChannel());
    PORTCAP_TRY(Bind(cm_events.id(), {local_.address}, watch_.host()));
    const CmEvent joined = PORTCAP_TRY(
        Await(cm_events, AskToJoin(cm_events.id(), group, path_->port),
              {CmEventType::kMulticastJoin, CmEventType::kMulticastError}, {group}, waiter));
    Destination destination = PORTCAP_TRY(DestinationIn(joined));
    const auto member = groups_.try_emplace(name, std::move(cm_events), queue_.queue_pair(),
                                            FromAbi(joined.datagram.address), destination);
    const Result<void> attached = member.first->second.Attach();
    if (attached) return destination;
    groups_.erase(name);
    return attached.error();
  }

  Result<void> Leave(const IpAddress& group) {
    if (groups_.erase(group.ToString()) > 0) return {};
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = fmt::format("the socket is not in {}", group.ToString()),
                 .remedy = "leave only a group that it joined"};
  }

  Result<Destination> SenderOf(const Datagram& datagram) {
    PORTCAP_TRY(Serve());
    const Port* now = FindPort(watch_.host().table, path_->port.Name());  // GIDs may have moved.
    return queue_.SenderOf(datagram, now != nullptr ? *now : path_->port);
  }

  Result<void> Send(ByteView message, const Destination& to, const Wait& wait) {
    if (removed_ || watch_.changed()) PORTCAP_TRY(Serve());
    if (PORTCAP_TRY(queue_.Send(message, to))) return {};
    Waiter waiter = Start(wait);
    do {
      PORTCAP_TRY(Serve());
      PORTCAP_TRY(queue_.queue_pair().Arm());
      if (PORTCAP_TRY(queue_.Send(message, to))) return {};
    } while (PORTCAP_TRY(SleepForCompletion(waiter)));
    return Error{.code = ErrorCode::kTimedOut,
                 .cause = fmt::format("{} sent nothing within {}", path_->port.Name(),
                                      FormatDuration(wait.timeout)),
                 .remedy = "check the port's link, or wait longer"};
  }

  Result<std::optional<Datagram>> Poll() {
    PORTCAP_TRY(Serve());
    PORTCAP_TRY(queue_.queue_pair().Arm());
    if (wait_set_fd_) {
      WaitSet wanted = wait_set(queue_.queue_pair().event_fd());
      PORTCAP_TRY(wait_set_fd_->Watch(wanted));
    }
    return queue_.Receive();
  }

  Result<bool> SleepForCompletion(Waiter& waiter) {
    return wait_set(queue_.queue_pair().event_fd()).Sleep(waiter);
  }

  // A call other than Poll may have taken what the caller's event loop was to wake for.
  void Wake() {
    if (wait_set_fd_) wait_set_fd_->Wake();
  }

 private:
  // Answers lookups, and follows the host.
  Result<void> Serve() {
    while (const std::optional<CmEvent> event = PORTCAP_TRY(TakeEvent(*channel_))) {
      removed_ = removed_ || event->type == CmEventType::kDeviceRemoval;
      if (event->type != CmEventType::kConnectRequest) continue;
      // If that fails the peer is refused, and may ask again.
      std::ignore =
          CmId::Adopt(channel_, *event).Accept({.qp_number = queue_.queue_pair().qp()->qp_num});
    }
    if (removed_) return ExplainEvent({.type = CmEventType::kDeviceRemoval}, path_->port, local_);
    if (!watch_.needs_refresh()) return {};
    if (const std::optional<Error> loss = watch_.Follow(path_)) return *loss;
    return {};
  }

  WaitSet wait_set(int other_fd = -1) const {
    WaitSet wait_set;
    wait_set.fds.Add(channel_->ready_fd());
    wait_set.fds.Add(other_fd);
    watch_.AddTo(wait_set);
    return wait_set;
  }

  // `step` itself fails once the time is up.
  template <typename Step>
  Result<void> Sleep(Waiter& waiter, const Step& step) {
    WaitSet both = wait_set();
    step.AddTo(both);
    PORTCAP_TRY(both.Sleep(waiter));
    PORTCAP_TRY(IdEventQueue::Fetch(both.event_queues));
    return Serve();
  }

  Result<CmEvent, ConnectError> Await(IdEventQueue& cm_events, const Result<void>& command,
                                      ExpectedEvent expected, const Endpoint& peer,
                                      Waiter& waiter) {
    if (!command) return ExplainCommand(command.error(), path_->port, peer);
    while (true) {
      PORTCAP_TRY(Serve());
      PORTCAP_TRY(cm_events.Fetch());
      std::optional<CmEvent> answer =
          PORTCAP_TRY(TakeExpectedEvent(cm_events, expected, path_->port, peer, waiter.deadline()));
      if (answer) return *std::move(answer);
      WaitSet wanted = wait_set();
      wanted.event_queues.push_back(&cm_events);
      PORTCAP_TRY(wanted.Sleep(waiter));
    }
  }

  // A lookup that is refused ends in UNREACHABLE, with the reason as a positive status.
  static ConnectError ExplainLookup(ConnectError error, const Endpoint& peer) {
    if (error.event && error.event->status > 0) {
      static_cast<Error&>(error) = ExplainRefusedLookup(*error.event, peer);
    }
    return error;
  }

  Result<Destination> DestinationIn(const CmEvent& event) const {
    return queue_.MakeDestination(FromAbi(event.datagram.address), event.parameters.qp_number,
                                  event.datagram.qkey);
  }

  Environment environment_;
  HostWatch watch_;
  SharedPath path_;
  Endpoint local_;
  std::shared_ptr<Channel> channel_;
  CmId id_;
  DatagramQueue queue_;
  std::map<std::string, Membership> groups_;
  std::unique_ptr<WaitSetFd> wait_set_fd_;
  bool removed_ = false;
};

Result<DatagramSocket> DatagramSocket::Open(std::string_view local, int depth,
                                            const Environment& environment) {
  HostWatch watch = PORTCAP_TRY(HostWatch::Start(environment.host));
  const Host& host = watch.host();
  Endpoint endpoint = PORTCAP_TRY(LookUpEndpoint(local, host.links)).front();
  endpoint.address = AsLocalIp(host, endpoint.address);
  Path path = PORTCAP_TRY(PathFrom(host, endpoint.address));

  std::shared_ptr<Channel> channel = PORTCAP_TRY(environment.channels->Open());
  CmId id = PORTCAP_TRY(CmId::Create(channel, PortSpace::kUdp));
  PORTCAP_TRY(Bind(id, endpoint, host));
  const CmBinding binding = PORTCAP_TRY(id.QueryBinding());
  endpoint.port = Endpoint::FromSockaddr(binding.source).value_or(endpoint).port;
  ibv_qp_attr initial = FromAbi(PORTCAP_TRY(id.QueryQpAttributes(IBV_QPS_INIT)));
  initial.qp_state = IBV_QPS_INIT;
  DatagramQueue queue = PORTCAP_TRY(DatagramQueue::Create(environment, path.port, depth, initial));
  PORTCAP_TRY(Listen(id, endpoint, host));
  return DatagramSocket(std::make_unique<State>(environment, std::move(watch), std::move(path),
                                                endpoint, std::move(channel), std::move(id),
                                                std::move(queue)));
}

DatagramSocket::DatagramSocket(std::unique_ptr<State> state) : state_(std::move(state)) {}
DatagramSocket::DatagramSocket(DatagramSocket&&) noexcept = default;
DatagramSocket& DatagramSocket::operator=(DatagramSocket&&) noexcept = default;
DatagramSocket::~DatagramSocket() = default;

const Endpoint& DatagramSocket::endpoint() const { return state_->local(); }
std::size_t DatagramSocket::largest_message() const { return state_->queue().largest_message(); }
ibv_qp* DatagramSocket::qp() const { return state_->queue().queue_pair().qp(); }
Result<int> DatagramSocket::fd() { return state_->fd(); }

Result<Destination, ConnectError> DatagramSocket::Find(std::string_view peer, const Wait& wait) {
  state_->Wake();
  return state_->Find(peer, state_->Start(wait));
}

Result<Destination> DatagramSocket::SenderOf(const Datagram& datagram) {
  state_->Wake();
  return state_->SenderOf(datagram);
}

Result<Destination, ConnectError> DatagramSocket::Join(std::string_view group, const Wait& wait) {
  state_->Wake();
  return state_->Join(PORTCAP_TRY(GroupOf(group)), state_->Start(wait));
}

Result<void> DatagramSocket::Leave(std::string_view group) {
  return state_->Leave(PORTCAP_TRY(GroupOf(group)));
}

Result<void> DatagramSocket::Send(ByteView message, const Destination& to, const Wait& wait) {
  state_->Wake();
  return state_->Send(message, to, wait);
}

Result<Datagram> DatagramSocket::AwaitDatagram(const Wait& wait) {
  Waiter waiter = state_->Start(wait);
  do {
    std::optional<Datagram> datagram = PORTCAP_TRY(state_->Poll());
    state_->Wake();
    if (datagram) return *std::move(datagram);
  } while (PORTCAP_TRY(state_->SleepForCompletion(waiter)));
  return Error{.code = ErrorCode::kTimedOut,
               .cause = fmt::format("no datagram came within {}", FormatDuration(wait.timeout)),
               .remedy = "datagrams can be lost: have it sent again, or wait longer"};
}

Result<std::optional<Datagram>> DatagramSocket::PollDatagram() { return state_->Poll(); }

}  // namespace portcap
