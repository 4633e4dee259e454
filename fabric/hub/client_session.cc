#include "portcap/fabric/hub/client_session.h"

#include <fmt/core.h>

#include <cerrno>

#include "portcap/addr/snapshot.h"
#include "portcap/base/errno_error.h"
#include "portcap/fabric/validate.h"

namespace portcap::fabric::hub {
namespace {

// Packets stop well short of this. Only one that asks and never reads comes to it.
constexpr std::size_t kMaxBacklog = 3 * DataPlane::kMaxWaiting;

Result<Answer> Plainly(const Result<void>& outcome) {
  if (!outcome) return outcome.error();
  return Answer{};
}

}  // namespace

ClientSession::ClientSession(Fd socket, const Poller& poller, NetworkRunner& runner, HubState& hub,
                             Identity identity)
    : socket_(std::move(socket), poller, kToHubLimits),
      runner_(runner),
      hub_(hub),
      process_(identity.process),
      job_(identity.job),
      client_(runner.TakeTurn()->AddClient(identity.privileged)) {}

ClientSession::~ClientSession() {
  const Turn turn = runner_.TakeTurn();
  if (member_) hub_.ring_members.Remove(*std::exchange(member_, {}), turn->traffic());
  sessions_.clear();
  qp_client_.reset();
  if (loans_) loans_->Close();
}

bool ClientSession::Serve(std::uint32_t events) {
  return socket_.Serve(events, [this](Frame frame) { return Take(std::move(frame)); });
}

// An answer goes out after its turn has ended, and so after the notifications of all that took no
// time.
bool ClientSession::Take(Frame frame) {
  std::optional<ToHub> message = Decode<ToHub>(std::move(frame));
  if (!message || !IsInOrder(*message)) return false;
  const auto run = [this]<typename Request>(Request& request) {
    if constexpr (std::is_same_v<Request, SharedPacket>) {
      std::optional<Packet> packet = loans_->Borrow(std::move(request));
      if (!packet) return false;
      Run(*std::move(packet));
    } else if constexpr (std::is_void_v<decltype(Run(std::move(request)))>) {
      Run(std::move(request));
    } else {
      Result<Answer> answer = Run(request);
      Send(answer ? *std::move(answer) : Answer{answer.error()});
    }
    return true;
  };
  return std::visit(run, *message);
}

bool ClientSession::IsInOrder(const ToHub& message) const {
  if (std::holds_alternative<Hello>(message)) return !greeted_;
  if (std::holds_alternative<Attach>(message)) return greeted_ && !qp_client_;
  if (std::holds_alternative<SharedPacket>(message) || std::holds_alternative<Return>(message)) {
    return loans_ != nullptr;
  }
  if (std::holds_alternative<OpenRings>(message)) return qp_client_ && !member_;
  if (std::holds_alternative<RingsOpened>(message) || std::holds_alternative<FindRoute>(message) ||
      std::holds_alternative<MemberGone>(message)) {
    return member_.has_value();
  }
  const bool control =
      std::holds_alternative<Change>(message) || std::holds_alternative<SetFaults>(message);
  return control ? greeted_ : qp_client_ != nullptr;
}

void ClientSession::Send(ToProcess message) {
  socket_.Send(Encode(std::move(message)));
  if (socket_.backlog() > kMaxBacklog) socket_.Break();
}

Result<Answer> ClientSession::Run(const Hello& hello) {
  if (refusal_) return *refusal_;
  if (hello.version != kVersion) {
    return Error{ErrorCode::kUnsupported,
                 fmt::format("the fabric speaks version {} of its protocol, and this process {}",
                             kVersion, hello.version),
                 "use the portcap command and the libraries of one release", EPROTONOSUPPORT};
  }
  greeted_ = true;
  if (hub_.pool) socket_.Enclose(hub_.pool->fd());
  return Answer{};
}

Result<Answer> ClientSession::Run(const Attach& attach) {
  {
    const Turn network = runner_.TakeTurn();
    const Description& description = network->description();
    if (!attach.host.empty()) host_ = PORTCAP_TRY(PlaceOfHost(description, attach.host));
    if (hub_.pool && attach.shares) {
      loans_ =
          std::make_shared<Loans>(Loans::End::kHub, hub_.pool, [this](Return slot) { Send(slot); });
    }
    PacketSink& owner = *this;
    qp_client_ = std::make_unique<DataPlane::QpClient>(network->data_plane(), host_, owner, job_);
    Send(Welcome{description.hosts[host_].port_options, VerbsOptionsOn(description.hosts[host_])});
    OnHostChanged(network->HostNow(host_));
  }
  ++hub_.attached;
  return Answer{};
}

VerbsOptions ClientSession::VerbsOptionsOn(const HostDescription& host) {
  VerbsOptions options{.checks = hub_.options.checks, .memory_lock = host.memory_lock};
  const std::uint64_t turn = (std::uint64_t{host_} << 32) | hub_.attached_by_host[host_]++;
  if (const auto seed = hub_.options.jitter_seed) options.jitter_seed = Rng(*seed).Next() ^ turn;
  return options;
}

Result<Answer> ClientSession::Run(OpenChannel) {
  const Turn network = runner_.TakeTurn();
  const auto handle = std::make_shared<std::uint32_t>();  // Known only once it is open.
  auto session = PORTCAP_TRY(network->OpenChannel(
      host_, client_, [this, handle](bool ready) { Send(Readiness{*handle, ready}); }));
  *handle = session->handle();
  sessions_.emplace(*handle, std::move(session));
  return Answer{.number = *handle};
}

Result<Answer> ClientSession::Run(CloseChannel request) {
  const Turn turn = runner_.TakeTurn();
  sessions_.erase(request.channel);
  return Answer{};
}

Result<Answer> ClientSession::Run(const Command& command) {
  const auto session = sessions_.find(command.channel);
  if (session == sessions_.end()) return ErrnoError(EBADF, "this process has no such channel");
  Answer answer{.reply = Bytes(command.room)};
  const Turn network = runner_.TakeTurn();
  PORTCAP_TRY(session->second->Execute(command.request, answer.reply));
  hub_.connections.Observe(*network, {host_, job_, session->second.get()}, command.request,
                           answer.reply);
  return answer;
}

Result<Answer> ClientSession::Run(CreateQp request) {
  const Turn turn = runner_.TakeTurn();
  const QpName name = PORTCAP_TRY(qp_client_->CreateQp(request.device, request.iwarp));
  qp_summaries_[name] = {};
  return Answer{.number = name.number};
}

Result<Answer> ClientSession::Run(const SetMembership& request) {
  const Turn turn = runner_.TakeTurn();
  return Plainly(request.member ? qp_client_->JoinGroup(request.qp, request.port, request.group)
                                : qp_client_->LeaveGroup(request.qp, request.port, request.group));
}

Result<Answer> ClientSession::Run(const Change& change) {
  return Plainly(runner_.TakeTurn()->Apply(change));
}

Result<Answer> ClientSession::Run(const SetFaults& request) {
  return Plainly(runner_.TakeTurn()->SetFaults(request.wire, request.faults));
}

Result<Answer> ClientSession::Run(OpenRings) {
  const Turn turn = runner_.TakeTurn();
  const std::optional<RingMembers::Place> place = hub_.ring_members.Add(*this);
  if (!place) return ErrnoError(ENOMEM, "the fabric has no rings for this process");
  member_ = place->id;
  socket_.Enclose(hub_.ring_members.fd());
  return Answer{.number = place->id, .reply = ToBytes(BytesOf(place->lease))};
}

void ClientSession::Run(RingsOpened) {
  const Turn turn = runner_.TakeTurn();
  hub_.ring_members.Open(*member_, *this);
}

void ClientSession::Run(const FindRoute& request) {
  const Turn turn = runner_.TakeTurn();
  hub_.ring_members.Answer(*member_, qp_client_->FindRoute(request.qp, request.destination));
}

void ClientSession::Run(MemberGone released) {
  const Turn turn = runner_.TakeTurn();
  hub_.ring_members.Release(*member_, released.member);
}

void ClientSession::Run(const Finding& finding) {
  if (!hub_.options.on_finding) return;
  const std::string host = *runner_.TakeTurn()->description().hosts[host_].host.name;
  hub_.options.on_finding(process_, host, finding);
}

void ClientSession::Run(MoveQp request) {
  const Turn turn = runner_.TakeTurn();
  qp_client_->MoveQp(request.qp, request.state);
}

void ClientSession::Run(DestroyQp request) {
  const Turn turn = runner_.TakeTurn();
  qp_client_->DestroyQp(request.qp);
  qp_summaries_.erase(request.qp);
}

void ClientSession::Run(const ShowQp& request) {
  const Turn turn = runner_.TakeTurn();
  const auto found = qp_summaries_.find(request.qp);
  if (found != qp_summaries_.end()) found->second = request.summary;
}

void ClientSession::ListQps(std::size_t host, std::vector<QpResource>& list) const {
  if (host != host_) return;
  for (const auto& [name, summary] : qp_summaries_) list.push_back({name, summary, process_});
}

void ClientSession::Run(const ReportQp& request) {
  const Turn turn = runner_.TakeTurn();
  qp_client_->Report(request.qp, request.report);
}

void ClientSession::Run(Packet packet) {
  const Turn turn = runner_.TakeTurn();
  if (loans_ && Loans::Suits(packet.content.size())) {
    if (const std::optional<Shelf> shelf = loans_->Assign()) Send(*shelf);
  }
  qp_client_->Send(std::move(packet));
}

// What waits in a socket's queue never holds a slot, since its reader may have stopped.
void ClientSession::OnPacket(Packet packet) {
  if (loans_) return Send(loans_->Lend<ToProcess>(std::move(packet)));
  if (hub_.pool && hub_.pool->SlotAt(packet.content.data())) {
    packet.content = PacketBuffer(ByteView(packet.content));
  }
  Send(std::move(packet));
}

void ClientSession::OnQpEvent(QpName qp, const QpEvent& event) { Send(QpNotification{qp, event}); }

void ClientSession::OnRoutesChanged() {
  if (member_) hub_.ring_members.RevokeRoutes(*member_);
}

void ClientSession::OnHostChanged(const std::shared_ptr<const Host>& now) {
  Send(HostChanged{WriteSnapshot(*now)});
}

}  // namespace portcap::fabric::hub
