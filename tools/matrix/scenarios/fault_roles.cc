// The client changes its own machine's network. On one host, that is the server's too.

#include <algorithm>

#include "portcap/tools/matrix/scenarios/call.h"
#include "portcap/tools/matrix/scenarios/kernel_oracle.h"
#include "portcap/tools/matrix/scenarios/roles.h"

namespace portcap::matrix {
namespace {

// Waits for the cell's port, or null if it is gone, to satisfy `condition`.
template <typename Condition>
Result<void> AwaitPort(const Stage& stage, std::string_view claim, Condition condition,
                       Duration timeout = kPatience) {
  const auto holds = [&] {
    const Result<std::shared_ptr<const Host>> host = stage.ReadHost();
    return host && condition(FindPort((*host)->table, stage.port.Name()));
  };
  return Expect(lab::Eventually(Deadline(timeout), holds), claim);
}

// From the table, at once, and not by a time-out.
Result<void> ExpectNoWay(const Stage& stage) {
  const Result<Path, NoPath> path = stage.Route();
  PORTCAP_TRY(Expect(!path || path->obstacle, "there is no usable path"));
  return ExpectFailure("connecting", Call::Dial(stage),
                       path ? path->obstacle->code : path.error().code);
}

// The kernel gives an idle connection no event for it, so this comes from the table.
Result<void> ExpectLost(Call& call, std::initializer_list<ErrorCode> codes) {
  const Result<void> ended = call.connection().AwaitDisconnect(kPatience);
  if (!ended && std::ranges::count(codes, ended.error().code) > 0) return {};
  return ExpectFailure("the idle connection", ended, *codes.begin());
}

// The table is ready a moment before IPoIB has rejoined its groups, or the peer knows our MAC.
Result<void> CallAgain(const Stage& stage, std::string_view port_name) {
  const Path path = PORTCAP_TRY(stage.AwaitRoute(port_name));
  Result<CmId, ConnectError> id = Error{};
  lab::Eventually(Deadline(kPatience),
                  [&] { return static_cast<bool>(id = ResolveRaw(stage, stage.server)); });
  PORTCAP_TRY(ExpectKernelAgrees(PORTCAP_TRY(std::move(id)), path));
  Call call = PORTCAP_TRY(Call::Dial(stage));
  PORTCAP_TRY(ExpectEqual("the port", call.connection().path().port.Name(), port_name));
  return call.SayGoodbye();
}

Result<Call> DialAndSay(const Stage& stage) {
  Call call = PORTCAP_TRY(Call::Dial(stage));
  PORTCAP_TRY(call.Say());
  return call;
}

}  // namespace

Result<void> ServeTwoCalls(const Stage& stage) {
  Listener listener = PORTCAP_TRY(ListenOnAll(stage));
  Call before = PORTCAP_TRY(Call::Answer(stage, listener));
  PORTCAP_TRY(before.Repeat());
  return PORTCAP_TRY(Call::Answer(stage, listener)).HearGoodbye();
}

Result<void> PullCable(const Stage& stage) {
  Call call = PORTCAP_TRY(DialAndSay(stage));
  PORTCAP_TRY(stage.Rig("cable", "down"));
  PORTCAP_TRY(ExpectLost(call, {ErrorCode::kPortDown}));
  // A driver that ignores the carrier gives nothing to wait for.
  const auto is_down = [](const Port* port) { return port && port->state == PortState::kDown; };
  const Duration wait = stage.port.Has(Cap::kIwCm) ? std::chrono::seconds(1) : kPatience;
  const Result<void> noticed = AwaitPort(stage, "the port goes down", is_down, wait);
  Observe("Port state without a carrier", noticed ? "down" : "active");
  if (!stage.port.Has(Cap::kIwCm)) PORTCAP_TRY(noticed);
  PORTCAP_TRY(stage.Rig("cable", "up"));
  return CallAgain(stage, stage.port.Name());
}

Result<void> FlapLink(const Stage& stage) {
  Call call = PORTCAP_TRY(DialAndSay(stage));
  PORTCAP_TRY(stage.Rig("link", "down"));
  PORTCAP_TRY(AwaitPort(stage, "the port goes down",
                        [](const Port* port) { return port && port->state == PortState::kDown; }));
  PORTCAP_TRY(ExpectNoWay(stage));
  PORTCAP_TRY(ExpectLost(call, {ErrorCode::kPortDown, ErrorCode::kAddressNotLocal}));
  PORTCAP_TRY(stage.Rig("link", "up"));
  Result<void> recovered = CallAgain(stage, stage.port.Name());
  Observe("Connecting once the link is up again", recovered ? "works" : "fails");
  return recovered;
}

Result<void> RemoveAddress(const Stage& stage) {
  Call call = PORTCAP_TRY(DialAndSay(stage));
  PORTCAP_TRY(stage.Rig("address", "delete"));
  PORTCAP_TRY(AwaitPort(stage, "the address has no GID", [&](const Port* port) {
    return port && std::ranges::count(port->gids, stage.address.ToGid(), &GidEntry::gid) == 0;
  }));
  PORTCAP_TRY(ExpectNoWay(stage));
  PORTCAP_TRY(Expect(!ResolveAddressRaw(stage, stage.server), "the kernel has no path either"));
  PORTCAP_TRY(ExpectLost(call, {ErrorCode::kAddressNotLocal}));

  // The old connection still holds its slot in the GID table.
  PORTCAP_TRY(stage.Rig("address", "add"));
  const Path path = PORTCAP_TRY(stage.AwaitRoute(stage.port.Name()));
  Observe("GID index once the address is back",
          path.gid->index == call.connection().path().gid->index ? "the same" : "moves");
  return CallAgain(stage, stage.port.Name());
}

Result<void> ServeUntilRemoved(const Stage& stage) {
  Listener listener = PORTCAP_TRY(ListenOnAll(stage));
  Call call = PORTCAP_TRY(Call::Answer(stage, listener));
  PORTCAP_TRY(call.Repeat());
  // On one host, our own device's removal races with the client's disconnect.
  const Result<void> ended = call.connection().AwaitDisconnect(kPatience);
  return ended || (!stage.two_guests && ended.error().code == ErrorCode::kDeviceRemoved)
             ? Result<void>()
             : ended;
}

Result<void> RemoveDevice(const Stage& stage) {
  std::optional<Call> call = PORTCAP_TRY(DialAndSay(stage));
  // In the background: a driver may wait until every program has closed the device.
  lab::Process removal = PORTCAP_TRY(stage.StartRig("remove"));
  const Result<void> ended = call->connection().AwaitDisconnect(kPatience);
  if (!ended || stage.two_guests) {
    PORTCAP_TRY(ExpectFailure("the connection", ended, ErrorCode::kDeviceRemoved));
  }
  call.reset();
  PORTCAP_TRY(Stage::FinishRig(std::move(removal)));
  PORTCAP_TRY(
      AwaitPort(stage, "the port is gone", [](const Port* port) { return port == nullptr; }));
  return ExpectNoWay(stage);
}

Result<void> ServeAcrossFailover(const Stage& stage) {
  Listener listener = PORTCAP_TRY(ListenOnAll(stage));
  Call before = PORTCAP_TRY(Call::Answer(stage, listener));
  PORTCAP_TRY(before.Repeat());
  PORTCAP_TRY(PORTCAP_TRY(Call::Answer(stage, listener)).HearGoodbye());
  return before.HearGoodbye();
}

Result<void> FailOverBond(const Stage& stage) {
  Call call = PORTCAP_TRY(DialAndSay(stage));
  PORTCAP_TRY(stage.Rig("failover"));
  PORTCAP_TRY(CallAgain(stage, stage.port.Name()));
  const Result<void> survived = call.SayGoodbye();
  Observe("Bond failover under a connection", survived ? "it goes on" : "its next request fails");
  if (survived) return {};
  return Error{.code = ErrorCode::kWrongResult,
               .cause = "the old connection is lost: " + survived.error().cause};
}

Result<void> FailOverToOtherDevice(const Stage& stage) {
  constexpr std::string_view kOtherMember = "rxe1/1";
  const Path before = PORTCAP_TRY(stage.AwaitRoute(stage.port.Name()));
  PORTCAP_TRY(Expect(std::ranges::count(before.rejected, kOtherMember, &Rejection::port) > 0,
                     "the route says why not the other member"));
  const Call call = PORTCAP_TRY(DialAndSay(stage));
  PORTCAP_TRY(stage.Rig("failover"));
  return CallAgain(stage, kOtherMember);
}

}  // namespace portcap::matrix
