#include "portcap/fabric/hub/attachment.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "portcap/addr/host_feed.h"
#include "portcap/addr/snapshot.h"
#include "portcap/fabric/hub/channels.h"
#include "portcap/fabric/hub/loans.h"

namespace portcap::fabric {
namespace {

using hub::HubClient;

std::shared_ptr<const Host> WithoutDevices(Host host) {
  host.table = {};
  return std::make_shared<Host>(std::move(host));
}

Result<void> AskOnce(Fd socket, hub::ToHub request) {
  const NoCancel no_cancel;
  HubClient client(std::move(socket), PORTCAP_TRY(Poller::Create()));
  Result<void> outcome = client.Start(nullptr);
  if (outcome) {
    if (const auto answer = client.Invoke(std::move(request)); !answer) outcome = answer.error();
  }
  client.Stop();
  return outcome;
}

}  // namespace

// In a forked child the thread never lets go of this, so nothing that was in use is destroyed.
class Attachment::State final : public HubClient::Handler, public Uplink, public HostSource {
 public:
  State(Fd socket, Poller poller) : hub_(std::move(socket), std::move(poller)) {}
  ~State() override {
    if (loans_) loans_->Close();
  }

  // Once the client has started.
  Result<void> Attach(std::string_view host) {
    if (auto pool = hub::Pool::Map(hub_.TakeDescriptor())) {
      loans_ = std::make_shared<hub::Loans>(hub::Loans::End::kProcess, std::move(pool),
                                            [this](hub::Return slot) { hub_.Notify(slot); });
    }
    PORTCAP_TRY(hub_.Invoke(hub::Attach{std::string(host), loans_ != nullptr}));
    return {};
  }

  HubClient& client() { return hub_; }
  hub::Channels& channels() { return channels_; }

  // A change that has been made may still be on its way here.
  Result<std::shared_ptr<const Host>> Current() override {
    std::ignore = hub_.Invoke(hub::CatchUp{});  // Without a hub, the host has no devices.
    return host();
  }

  Result<std::shared_ptr<const Latch>> NextChange() override {
    if (hub_.disowned()) return nullptr;
    return feed_.NextChange();
  }

  std::optional<std::vector<PortEvent>> EventsBetween(
      const std::shared_ptr<const Host>& before,
      const std::shared_ptr<const Host>& after) override {
    return hub_.disowned() ? std::nullopt : feed_.EventsBetween(before, after);
  }

  void SetListener(Listener* listener) override {
    if (hub_.disowned()) return;
    const std::scoped_lock lock(listener_mutex_);
    listener_ = listener;
  }

  std::shared_ptr<const Host> host() const override {
    return hub_.disowned() ? bare_host_ : feed_.host();
  }

  PortOptions OptionsOf(const Port& port) const override {
    const auto found = welcome_.port_options.find(port.Name());
    return found == welcome_.port_options.end() ? PortOptions{} : found->second;
  }

  VerbsOptions verbs_options() const override { return welcome_.verbs_options; }
  bool has_sysfs() const override { return true; }
  void ShowQp(QpName qp, const QpSummary& summary) override {
    hub_.Notify(hub::ShowQp{qp, summary});
  }
  void ReportFinding(const Finding& finding) override { hub_.Notify(finding); }

  std::shared_ptr<const link::Membership> OpenRings() override {
    const Result<hub::Answer> place = hub_.Invoke(hub::OpenRings{});
    if (!place) return nullptr;
    const auto id = static_cast<link::MemberId>(place->number);
    std::unique_ptr<link::SharedMemory> memory = link::SharedMemory::Map(hub_.TakeDescriptor(), id);
    if (!memory) return nullptr;
    membership_ = std::make_shared<link::Membership>(std::move(memory), id,
                                                     Load<std::uint32_t>(place->reply));
    hub_.Notify(hub::RingsOpened{});
    return membership_;
  }

  // The answer cannot come by the socket, whose reader may be waiting for the caller's lock.
  link::Route FindRoute(QpName qp, const Destination& destination) override {
    constexpr Duration kBetweenLooksAtHub = std::chrono::milliseconds(100);
    const link::Control& control = membership_->control();
    const std::uint32_t answers = control.answers;
    hub_.Notify(hub::FindRoute{qp, destination});
    hub_.Flush();
    link::FutexWait(control.answers, answers, kBetweenLooksAtHub);
    while (control.answers == answers) {
      if (hub_.HubHasGone()) return {.epoch = control.epoch};
      link::FutexWait(control.answers, answers, kBetweenLooksAtHub);
    }
    return control.route;
  }

  void Disown() {
    if (membership_) membership_->Disown();
    hub_.Disown();
  }

  PacketBuffer Allocate(std::size_t size) override {
    return shares() ? loans_->Allocate(size) : PacketBuffer(size);
  }

  void Send(Packet packet) override {
    hub_.Notify(shares() ? loans_->Lend<hub::ToHub>(std::move(packet)) : std::move(packet));
  }

  void Report(QpName qp, const QpReport& report) override {
    hub_.Notify(hub::ReportQp{qp, report});
  }
  void Flush() override { hub_.Flush(); }
  void MoveQp(QpName qp, QpState state) override { hub_.Notify(hub::MoveQp{qp, state}); }
  void DestroyQp(QpName qp) override { hub_.Notify(hub::DestroyQp{qp}); }

  Result<QpName> CreateQp(int device, bool iwarp) override {
    return QpName{device, PORTCAP_TRY(hub_.Invoke(hub::CreateQp{device, iwarp})).number};
  }

  Result<void> JoinGroup(QpName qp, int port, const Gid& group) override {
    PORTCAP_TRY(hub_.Invoke(hub::SetMembership{qp, port, group, true}));
    return {};
  }

  Result<void> LeaveGroup(QpName qp, int port, const Gid& group) override {
    PORTCAP_TRY(hub_.Invoke(hub::SetMembership{qp, port, group, false}));
    return {};
  }

 private:
  bool shares() const { return loans_ && !hub_.disowned(); }

  bool OnNotification(hub::ToProcess notification) override {
    if (auto* packet = std::get_if<Packet>(&notification)) {
      Notify([&](Listener& listener) { listener.OnPacket(std::move(*packet)); });
    } else if (auto* shared = std::get_if<hub::SharedPacket>(&notification)) {
      std::optional<Packet> borrowed = shares() ? loans_->Borrow(std::move(*shared)) : std::nullopt;
      return borrowed && OnNotification(*std::move(borrowed));
    } else if (const auto* returned = std::get_if<hub::Return>(&notification)) {
      if (shares()) loans_->OnReturn(*returned);
    } else if (const auto* shelf = std::get_if<hub::Shelf>(&notification)) {
      if (shares()) loans_->Stock(*shelf);
    } else if (const auto* gone = std::get_if<hub::MemberGone>(&notification)) {
      Notify([&](Listener& listener) { listener.OnMemberGone(gone->member); });
      hub_.Notify(*gone);
    } else if (const auto* readiness = std::get_if<hub::Readiness>(&notification)) {
      channels_.OnReadiness(*readiness);
    } else if (const auto* about = std::get_if<hub::QpNotification>(&notification)) {
      Notify([&](Listener& listener) { listener.OnQpEvent(about->qp, about->event); });
    } else if (const auto* changed = std::get_if<hub::HostChanged>(&notification)) {
      Result<Host> now = ReadSnapshot(changed->snapshot, "the fabric's host");
      if (!now) return false;
      if (!bare_host_) bare_host_ = WithoutDevices(*now);
      SetHost(std::make_shared<Host>(*std::move(now)));
    } else {
      welcome_ = std::get<hub::Welcome>(std::move(notification));
    }
    return true;
  }

  void OnMessages(std::uint32_t count) override {
    Notify([&](Listener& listener) { listener.OnHubMessages(count); });
  }

  void OnEnd() override {
    if (bare_host_) SetHost(bare_host_);
    channels_.OnEnd();
  }

  void SetHost(const std::shared_ptr<const Host>& now) {
    const std::shared_ptr<const Host> before = feed_.host();
    feed_.Publish(now);
    Notify([&](Listener& listener) { listener.OnHostChanged(*before, *now); });
  }

  template <typename Call>
  void Notify(const Call& call) {
    const std::scoped_lock lock(listener_mutex_);
    if (listener_ != nullptr) call(*listener_);
  }

  HubClient hub_;
  hub::Channels channels_{hub_};

  // These three are set before Open returns.
  std::shared_ptr<hub::Loans> loans_;  // Null without a pool.
  hub::Welcome welcome_;
  std::shared_ptr<const Host> bare_host_;

  std::shared_ptr<link::Membership> membership_;  // Null without rings.
  HostFeed feed_;

  // Held while the listener runs, which may let go of its last owner.
  std::recursive_mutex listener_mutex_;
  Listener* listener_ = nullptr;  // Guarded by listener_mutex_.
};

Result<Fd> ConnectToHub(const std::filesystem::path& socket) {
  const NoCancel no_cancel;
  const sockaddr_un address = PORTCAP_TRY(hub::SocketAddressOf(socket));
  Fd fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd) return SystemError("make a socket to the fabric", errno);
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  if (TEMP_FAILURE_RETRY(connect(fd.get(), generic, sizeof address)) == 0) return fd;
  const int os_error = errno;
  return Error{
      ErrorCode::kUnavailable,
      fmt::format("cannot reach the fabric at {}: {}", socket.native(), ErrnoText(os_error)),
      "run the program under a `portcap sim` that is still running, as the same user", os_error};
}

Result<std::shared_ptr<Attachment>> Attachment::Open(Fd socket, std::string_view host) {
  const NoCancel no_cancel;
  const auto state = std::make_shared<State>(std::move(socket), PORTCAP_TRY(Poller::Create()));
  std::shared_ptr<Attachment> attachment(new Attachment(state));
  state->channels().SetOwner(attachment);
  PORTCAP_TRY(state->client().Start(state));
  PORTCAP_TRY(state->Attach(host));
  return attachment;
}

Attachment::~Attachment() {
  const NoCancel no_cancel;
  state_->SetListener(nullptr);
  state_->client().Stop();
  state_.reset();
}

std::shared_ptr<ChannelSource> Attachment::channels() {
  return {shared_from_this(), &state_->channels()};
}

std::shared_ptr<HostSource> Attachment::host_source() { return {shared_from_this(), state_.get()}; }

std::shared_ptr<Uplink> Attachment::uplink() { return {shared_from_this(), state_.get()}; }

void Attachment::Disown() { state_->Disown(); }

Result<void> ApplyThroughHub(Fd socket, const Change& change) {
  return AskOnce(std::move(socket), change);
}

Result<void> SetFaultsThroughHub(Fd socket, std::string_view wire, const Faults& faults) {
  return AskOnce(std::move(socket), hub::SetFaults{std::string(wire), faults});
}

}  // namespace portcap::fabric
