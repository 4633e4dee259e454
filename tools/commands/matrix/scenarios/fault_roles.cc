// The client changes its own machine's network. On one host, that is the server's too.

#include <algorithm>

#include "portcap/tools/commands/matrix/scenarios/call.h"
#include "portcap/tools/commands/matrix/scenarios/kernel_oracle.h"
#include "portcap/tools/commands/matrix/scenarios/roles.h"

namespace portcap::matrix {
namespace {

// Waits for the cell's port, or null if it is gone, to satisfy `condition`.
template <typename Condition>
Result<void> AwaitPort(const ScenarioContext& context, std::string_view claim, Condition condition,
                       Duration timeout = kTimeout) {
  const auto holds = [&] {
    const Result<std::shared_ptr<const Host>> host = context.ReadHost();
    return host && condition(FindPort((*host)->table, context.port.Name()));
  };
  return Expect(Eventually(Deadline(timeout), holds), claim);
}

// From the table, at once, and not by a time-out.
Result<void> ExpectNoWay(const ScenarioContext& context) {
  const Result<Path, NoPath> path = context.Route();
  PORTCAP_TRY(Expect(!path || path->obstacle, "there is no usable path"));
  return ExpectFailure("connecting", Call::Dial(context),
                       path ? path->obstacle->code : path.error().code);
}

// The kernel gives an idle connection no event for it, so this comes from the table.
Result<void> ExpectLost(Call& call, std::initializer_list<ErrorCode> codes) {
  const Result<void> ended = call.connection().AwaitDisconnect(kTimeout);
  if (!ended && std::ranges::count(codes, ended.error().code) > 0) return {};
  return ExpectFailure("the idle connection", ended, *codes.begin());
}

// The table is ready a moment before IPoIB has rejoined its groups, or the peer knows our MAC.
Result<void> CallAgain(const ScenarioContext& context, std::string_view port_name) {
  const Path path = PORTCAP_TRY(context.AwaitRoute(port_name));
  Result<CmId, ConnectError> id = Error{};
  Eventually(Deadline(kTimeout),
             [&] { return static_cast<bool>(id = ResolveRaw(context, context.server)); });
  PORTCAP_TRY(ExpectKernelAgrees(PORTCAP_TRY(std::move(id)), path));
  Call call = PORTCAP_TRY(Call::Dial(context));
  PORTCAP_TRY(ExpectEqual("the port", call.connection().path().port.Name(), port_name));
  return call.SayGoodbye();
}

Result<Call> DialAndSay(const ScenarioContext& context) {
  Call call = PORTCAP_TRY(Call::Dial(context));
  PORTCAP_TRY(call.Say());
  return call;
}

}  // namespace

Result<void> ServeTwoCalls(const ScenarioContext& context) {
  Listener listener = PORTCAP_TRY(ListenOnAll(context));
  Call before = PORTCAP_TRY(Call::Answer(context, listener));
  PORTCAP_TRY(before.Repeat());
  return PORTCAP_TRY(Call::Answer(context, listener)).HearGoodbye();
}

Result<void> PullCable(const ScenarioContext& context) {
  Call call = PORTCAP_TRY(DialAndSay(context));
  PORTCAP_TRY(context.Rig("cable", "down"));
  PORTCAP_TRY(ExpectLost(call, {ErrorCode::kPortDown}));
  // A driver that ignores the carrier gives nothing to wait for.
  const auto is_down = [](const Port* port) { return port && port->state == PortState::kDown; };
  const Duration wait = context.port.Has(Cap::kIwCm) ? std::chrono::seconds(1) : kTimeout;
  const Result<void> noticed = AwaitPort(context, "the port goes down", is_down, wait);
  Observe("Port state without a carrier", noticed ? "down" : "active");
  if (!context.port.Has(Cap::kIwCm)) PORTCAP_TRY(noticed);
  PORTCAP_TRY(context.Rig("cable", "up"));
  return CallAgain(context, context.port.Name());
}

Result<void> FlapLink(const ScenarioContext& context) {
  Call call = PORTCAP_TRY(DialAndSay(context));
  PORTCAP_TRY(context.Rig("link", "down"));
  PORTCAP_TRY(AwaitPort(context, "the port goes down",
                        [](const Port* port) { return port && port->state == PortState::kDown; }));
  PORTCAP_TRY(ExpectNoWay(context));
  PORTCAP_TRY(ExpectLost(call, {ErrorCode::kPortDown, ErrorCode::kAddressNotLocal}));
  PORTCAP_TRY(context.Rig("link", "up"));
  Result<void> recovered = CallAgain(context, context.port.Name());
  Observe("Connecting once the link is up again", recovered ? "works" : "fails");
  return recovered;
}

Result<void> RemoveAddress(const ScenarioContext& context) {
  Call call = PORTCAP_TRY(DialAndSay(context));
  PORTCAP_TRY(context.Rig("address", "delete"));
  PORTCAP_TRY(AwaitPort(context, "the address has no GID", [&](const Port* port) {
    return port && std::ranges::count(port->gids, context.address.ToGid(), &GidEntry::gid) == 0;
  }));
  PORTCAP_TRY(ExpectNoWay(context));
  PORTCAP_TRY(Expect(!ResolveAddressRaw(context, context.server), "the kernel has no path either"));
  PORTCAP_TRY(ExpectLost(call, {ErrorCode::kAddressNotLocal}));

  // The old connection still holds its slot in the GID table.
  PORTCAP_TRY(context.Rig("address", "add"));
  const Path path = PORTCAP_TRY(context.AwaitRoute(context.port.Name()));
  Observe("GID index once the address is back",
          path.gid->index == call.connection().path().gid->index ? "the same" : "moves");
  return CallAgain(context, context.port.Name());
}

Result<void> ServeUntilRemoved(const ScenarioContext& context) {
  Listener listener = PORTCAP_TRY(ListenOnAll(context));
  Call call = PORTCAP_TRY(Call::Answer(context, listener));
  PORTCAP_TRY(call.Repeat());
  // On one host, our own device's removal races with the client's disconnect.
  const Result<void> ended = call.connection().AwaitDisconnect(kTimeout);
  return ended || (!context.two_guests && ended.error().code == ErrorCode::kDeviceRemoved)
             ? Result<void>()
             : ended;
}

Result<void> RemoveDevice(const ScenarioContext& context) {
  std::optional<Call> call = PORTCAP_TRY(DialAndSay(context));
  // In the background: a driver may wait until every program has closed the device.
  Process removal = PORTCAP_TRY(context.StartRig("remove"));
  const Result<void> ended = call->connection().AwaitDisconnect(kTimeout);
  if (!ended || context.two_guests) {
    PORTCAP_TRY(ExpectFailure("the connection", ended, ErrorCode::kDeviceRemoved));
  }
  call.reset();
  PORTCAP_TRY(ScenarioContext::FinishRig(std::move(removal)));
  PORTCAP_TRY(
      AwaitPort(context, "the port is gone", [](const Port* port) { return port == nullptr; }));
  return ExpectNoWay(context);
}

Result<void> ServeAcrossFailover(const ScenarioContext& context) {
  Listener listener = PORTCAP_TRY(ListenOnAll(context));
  Call before = PORTCAP_TRY(Call::Answer(context, listener));
  PORTCAP_TRY(before.Repeat());
  PORTCAP_TRY(PORTCAP_TRY(Call::Answer(context, listener)).HearGoodbye());
  return before.HearGoodbye();
}

Result<void> FailOverBond(const ScenarioContext& context) {
  Call call = PORTCAP_TRY(DialAndSay(context));
  PORTCAP_TRY(context.Rig("failover"));
  PORTCAP_TRY(CallAgain(context, context.port.Name()));
  const Result<void> survived = call.SayGoodbye();
  Observe("Bond failover under a connection", survived ? "it goes on" : "its next request fails");
  if (survived) return {};
  return Error{.code = ErrorCode::kWrongResult,
               .cause = "the old connection is lost: " + survived.error().cause};
}

Result<void> FailOverToOtherDevice(const ScenarioContext& context) {
  constexpr std::string_view kOtherMember = "rxe1/1";
  const Path before = PORTCAP_TRY(context.AwaitRoute(context.port.Name()));
  PORTCAP_TRY(Expect(std::ranges::count(before.rejected, kOtherMember, &Rejection::port) > 0,
                     "the route says why not the other member"));
  const Call call = PORTCAP_TRY(DialAndSay(context));
  PORTCAP_TRY(context.Rig("failover"));
  return CallAgain(context, kOtherMember);
}

}  // namespace portcap::matrix
