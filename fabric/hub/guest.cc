#include "portcap/fabric/hub/guest.h"

#include <fmt/core.h>

#include <cerrno>

#include "portcap/addr/snapshot.h"
#include "portcap/cma/refusal.h"
#include "portcap/fabric/validate.h"

namespace portcap::fabric::hub {
namespace {

// Packets stop well short of this. Only one that asks and never reads comes to it.
constexpr std::size_t kLargestBacklog = 3 * DataPlane::kMostWaiting;

Result<Answer> Plainly(const Result<void>& outcome) {
  if (!outcome) return outcome.error();
  return Answer{};
}

}  // namespace

Guest::Guest(Fd socket, const Poller& poller, Runtime& runtime, std::shared_ptr<Pool> pool,
             ConnectionTracker& connections, Identity identity, std::function<void()> on_attach)
    : pipe_(std::move(socket), poller, kToHubLimits),
      runtime_(runtime),
      pool_(std::move(pool)),
      connections_(connections),
      process_(identity.process),
      job_(identity.job),
      on_attach_(std::move(on_attach)),
      client_(runtime.TakeTurn()->AddClient(identity.privileged)) {}

Guest::~Guest() {
  const Turn turn = runtime_.TakeTurn();
  sessions_.clear();
  tenant_.reset();
  if (loans_) loans_->Close();
}

bool Guest::Serve(std::uint32_t events) {
  return pipe_.Serve(events, [this](Frame frame) { return Take(std::move(frame)); });
}

// An answer goes out after its turn has ended, and so after the news of all that took no time.
bool Guest::Take(Frame frame) {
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

bool Guest::IsInOrder(const ToHub& message) const {
  if (std::holds_alternative<Hello>(message)) return !greeted_;
  if (std::holds_alternative<Attach>(message)) return greeted_ && !tenant_;
  if (std::holds_alternative<SharedPacket>(message) || std::holds_alternative<Return>(message)) {
    return loans_ != nullptr;
  }
  const bool control =
      std::holds_alternative<Change>(message) || std::holds_alternative<SetFaults>(message);
  return control ? greeted_ : tenant_ != nullptr;
}

void Guest::Send(ToProcess message) {
  pipe_.Send(Encode(std::move(message)));
  if (pipe_.backlog() > kLargestBacklog) pipe_.Break();
}

Result<Answer> Guest::Run(const Hello& hello) {
  if (refusal_) return *refusal_;
  if (hello.version != kVersion) {
    return Error{ErrorCode::kUnsupported,
                 fmt::format("the fabric speaks version {} of its protocol, and this process {}",
                             kVersion, hello.version),
                 "use the portcap command and the libraries of one release", EPROTONOSUPPORT};
  }
  greeted_ = true;
  if (pool_) pipe_.Enclose(pool_->fd());
  return Answer{};
}

Result<Answer> Guest::Run(const Attach& attach) {
  {
    const Turn core = runtime_.TakeTurn();
    const Description& description = core->description();
    if (!attach.host.empty()) host_ = PORTCAP_TRY(PlaceOfHost(description, attach.host));
    if (pool_ && attach.shares) {
      loans_ =
          std::make_shared<Loans>(Loans::End::kHub, pool_, [this](Return slot) { Send(slot); });
    }
    Owner& owner = *this;
    tenant_ = std::make_unique<DataPlane::Tenant>(core->data_plane(), host_, owner, job_);
    Send(Welcome{description.hosts[host_].port_options});
    OnHostChanged(core->HostNow(host_));
  }
  on_attach_();
  return Answer{};
}

Result<Answer> Guest::Run(OpenChannel) {
  const Turn core = runtime_.TakeTurn();
  const auto handle = std::make_shared<std::uint32_t>();  // Known only once it is open.
  auto session = PORTCAP_TRY(core->OpenChannel(
      host_, client_, [this, handle](bool ready) { Send(Readiness{*handle, ready}); }));
  *handle = session->handle();
  sessions_.emplace(*handle, std::move(session));
  return Answer{.number = *handle};
}

Result<Answer> Guest::Run(CloseChannel request) {
  const Turn turn = runtime_.TakeTurn();
  sessions_.erase(request.channel);
  return Answer{};
}

Result<Answer> Guest::Run(const Command& command) {
  const auto session = sessions_.find(command.channel);
  if (session == sessions_.end()) return cma::Refusal(EBADF, "this process has no such channel");
  Answer answer{.reply = Bytes(command.room)};
  const Turn core = runtime_.TakeTurn();
  PORTCAP_TRY(session->second->Execute(command.request, answer.reply));
  connections_.Observe(*core, {host_, job_, session->second.get()}, command.request, answer.reply);
  return answer;
}

Result<Answer> Guest::Run(CreateQp request) {
  const Turn turn = runtime_.TakeTurn();
  const QpName name = PORTCAP_TRY(tenant_->CreateQp(request.device, request.iwarp));
  return Answer{.number = name.number};
}

Result<Answer> Guest::Run(const SetMembership& request) {
  const Turn turn = runtime_.TakeTurn();
  return Plainly(request.member ? tenant_->JoinGroup(request.qp, request.port, request.group)
                                : tenant_->LeaveGroup(request.qp, request.port, request.group));
}

Result<Answer> Guest::Run(const Change& change) {
  return Plainly(runtime_.TakeTurn()->Apply(change));
}

Result<Answer> Guest::Run(const SetFaults& request) {
  return Plainly(runtime_.TakeTurn()->SetFaults(request.wire, request.faults));
}

void Guest::Run(MoveQp request) {
  const Turn turn = runtime_.TakeTurn();
  tenant_->MoveQp(request.qp, request.state);
}

void Guest::Run(DestroyQp request) {
  const Turn turn = runtime_.TakeTurn();
  tenant_->DestroyQp(request.qp);
}

void Guest::Run(Packet packet) {
  if (loans_ && Loans::Suits(packet.content.size())) {
    if (const std::optional<Shelf> shelf = loans_->Assign()) Send(*shelf);
  }
  const Turn turn = runtime_.TakeTurn();
  tenant_->Send(std::move(packet));
}

// What waits in a socket's queue never holds a slot, since its reader may have stopped.
void Guest::OnPacket(Packet packet) {
  if (loans_) return Send(loans_->Lend<ToProcess>(std::move(packet)));
  if (pool_ && pool_->SlotAt(packet.content.data())) {
    packet.content = Content(ByteView(packet.content));
  }
  Send(std::move(packet));
}

void Guest::OnQpMoved(QpName qp, QpState state, cma::iwarp::ReadDepths depths) {
  Send(QpMoved{qp, state, depths});
}

void Guest::OnHostChanged(const std::shared_ptr<const Host>& now) {
  Send(HostNews{WriteSnapshot(*now)});
}

}  // namespace portcap::fabric::hub
