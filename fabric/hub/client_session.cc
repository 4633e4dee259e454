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

ClientSession::ClientSession(Fd socket, const Poller& poller, NetworkRunner& runner,
                             std::shared_ptr<Pool> pool, ConnectionTracker& connections,
                             Identity identity, std::function<void()> on_attach)
    : socket_(std::move(socket), poller, kToHubLimits),
      runner_(runner),
      pool_(std::move(pool)),
      connections_(connections),
      process_(identity.process),
      job_(identity.job),
      on_attach_(std::move(on_attach)),
      client_(runner.TakeTurn()->AddClient(identity.privileged)) {}

ClientSession::~ClientSession() {
  const Turn turn = runner_.TakeTurn();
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
  if (pool_) socket_.Enclose(pool_->fd());
  return Answer{};
}

Result<Answer> ClientSession::Run(const Attach& attach) {
  {
    const Turn network = runner_.TakeTurn();
    const Description& description = network->description();
    if (!attach.host.empty()) host_ = PORTCAP_TRY(PlaceOfHost(description, attach.host));
    if (pool_ && attach.shares) {
      loans_ =
          std::make_shared<Loans>(Loans::End::kHub, pool_, [this](Return slot) { Send(slot); });
    }
    PacketSink& owner = *this;
    qp_client_ = std::make_unique<DataPlane::QpClient>(network->data_plane(), host_, owner, job_);
    Send(Welcome{description.hosts[host_].port_options});
    OnHostChanged(network->HostNow(host_));
  }
  on_attach_();
  return Answer{};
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
  connections_.Observe(*network, {host_, job_, session->second.get()}, command.request,
                       answer.reply);
  return answer;
}

Result<Answer> ClientSession::Run(CreateQp request) {
  const Turn turn = runner_.TakeTurn();
  const QpName name = PORTCAP_TRY(qp_client_->CreateQp(request.device, request.iwarp));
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

void ClientSession::Run(MoveQp request) {
  const Turn turn = runner_.TakeTurn();
  qp_client_->MoveQp(request.qp, request.state);
}

void ClientSession::Run(DestroyQp request) {
  const Turn turn = runner_.TakeTurn();
  qp_client_->DestroyQp(request.qp);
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
  if (pool_ && pool_->SlotAt(packet.content.data())) {
    packet.content = PacketBuffer(ByteView(packet.content));
  }
  Send(std::move(packet));
}

void ClientSession::OnQpEvent(QpName qp, const QpEvent& event) { Send(QpNotification{qp, event}); }

void ClientSession::OnHostChanged(const std::shared_ptr<const Host>& now) {
  Send(HostChanged{WriteSnapshot(*now)});
}

}  // namespace portcap::fabric::hub
