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

std::vector<IpAddress> AddressesOf(const Description& description) {
  std::vector<IpAddress> addresses;
  for (const HostDescription& described : description.hosts) {
    for (const LocalAddress& local : described.host.ip->addresses) {
      if (!local.prefix.address.IsLoopback()) addresses.push_back(local.prefix.address);
    }
  }
  return addresses;
}

Result<Answer> Plainly(const Result<void>& outcome) {
  if (!outcome) return outcome.error();
  return Answer{};
}

}  // namespace

Guest::Guest(Fd socket, const Poller& poller, Runtime& runtime, bool privileged, Hooks hooks)
    : pipe_(std::move(socket), poller, kToHubLimits),
      runtime_(runtime),
      hooks_(std::move(hooks)),
      client_(runtime.TakeTurn()->AddClient(privileged)) {}

Guest::~Guest() {
  const Turn turn = runtime_.TakeTurn();
  sessions_.clear();
  tenant_.reset();
}

bool Guest::Serve(std::uint32_t events) {
  return pipe_.Serve(events, [this](Frame frame) { return Take(std::move(frame)); });
}

// An answer goes out after its turn has ended, and so after the news of all that took no time.
bool Guest::Take(Frame frame) {
  std::optional<ToHub> message = Decode<ToHub>(std::move(frame));
  if (!message || !IsInOrder(*message)) return false;
  const auto run = [this]<typename Request>(Request& request) {
    if constexpr (std::is_void_v<decltype(Run(std::move(request)))>) {
      Run(std::move(request));
    } else {
      Result<Answer> answer = Run(request);
      Send(answer ? *std::move(answer) : Answer{answer.error()});
    }
  };
  std::visit(run, *message);
  return true;
}

bool Guest::IsInOrder(const ToHub& message) const {
  if (std::holds_alternative<Hello>(message)) return !greeted_;
  if (std::holds_alternative<Attach>(message)) return greeted_ && !tenant_;
  const bool control =
      std::holds_alternative<Change>(message) || std::holds_alternative<SetFaults>(message);
  return control ? greeted_ : tenant_ != nullptr;
}

void Guest::Send(ToProcess message) {
  pipe_.Send(Encode(std::move(message)));
  if (pipe_.backlog() > kLargestBacklog) pipe_.Break();
}

Result<Answer> Guest::Run(const Hello& hello) {
  if (hello.version != kVersion) {
    return Error{ErrorCode::kUnsupported,
                 fmt::format("the fabric speaks version {} of its protocol, and this process {}",
                             kVersion, hello.version),
                 "use the portcap command and the libraries of one release", EPROTONOSUPPORT};
  }
  greeted_ = true;
  return Answer{};
}

Result<Answer> Guest::Run(const Attach& attach) {
  {
    const Turn core = runtime_.TakeTurn();
    const Description& description = core->description();
    if (!attach.host.empty()) host_ = PORTCAP_TRY(PlaceOfHost(description, attach.host));
    Owner& owner = *this;
    tenant_ = std::make_unique<DataPlane::Tenant>(core->data_plane(), host_, owner);
    Send(Welcome{AddressesOf(description), description.hosts[host_].port_options});
    OnHostChanged(*core->HostNow(host_));
  }
  hooks_.on_attach();
  return Answer{};
}

Result<Answer> Guest::Run(OpenChannel) {
  const Turn core = runtime_.TakeTurn();
  const auto handle = std::make_shared<std::uint32_t>();  // Known only once it is open.
  auto session = core->ServerOf(host_).Open(
      client_, [this, handle](bool ready) { Send(Readiness{*handle, ready}); });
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
  {
    const Turn turn = runtime_.TakeTurn();
    PORTCAP_TRY(session->second->Execute(command.request, answer.reply));
  }
  if (Load<rdma_ucm_cmd_hdr>(command.request).cmd == RDMA_USER_CM_CMD_LISTEN) hooks_.on_listen();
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
  const Turn turn = runtime_.TakeTurn();
  tenant_->Send(std::move(packet));
}

void Guest::OnQpMoved(QpName qp, QpState state, cma::iwarp::ReadDepths depths) {
  Send(QpMoved{qp, state, depths});
}

void Guest::OnHostChanged(const Host& now) { Send(HostNews{WriteSnapshot(now)}); }

}  // namespace portcap::fabric::hub
