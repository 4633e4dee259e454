#include "portcap/tools/commands/matrix/scenarios/call.h"
#include "portcap/tools/commands/matrix/scenarios/roles.h"
#include "portcap/tools/commands/ping/ping.h"

namespace portcap::matrix {
namespace {

constexpr std::string_view kQuestion = "who is there?";
constexpr std::string_view kReply = "the server";
constexpr std::string_view kRefusal = "not today";

Result<void> ExpectOnCellsPort(const ScenarioContext& context, const Path& path) {
  PORTCAP_TRY(ExpectEqual("the port", path.port.Name(), context.port.Name()));
  PORTCAP_TRY(ExpectEqual("the netdev", path.netdev, context.netdev));
  return ExpectEqual("the local address", ToString(path.source), context.address.ToString());
}

// The receive that a Call keeps posted must fail, and say why.
Result<void> ExpectFlushed(Call& call) {
  Result<ibv_wc, TransferError> completion = ibv_wc{};
  while (completion) completion = call.connection().AwaitCompletion(kTimeout);
  return ExpectFailure("waiting after a disconnect", completion, ErrorCode::kDisconnected);
}

struct DepthCase {
  std::string_view name;
  ReadDepths client;
  ReadDepths server;
};

constexpr int kBeyondAnyLimit = 1000;
constexpr DepthCase kDepthCases[] = {
    {"3/5 against 16/16", {3, 5}, {16, 16}},
    {"8/8 against 2/7", {8, 8}, {2, 7}},
    {"0/0 against 16/16", {0, 0}, {16, 16}},
    {"1000/1000 on both", {kBeyondAnyLimit, kBeyondAnyLimit}, {kBeyondAnyLimit, kBeyondAnyLimit}}};

// Neither side may issue more reads than it asked to, or than the port can.
Result<void> CheckDepths(const ScenarioContext& context, const ReadDepths& got,
                         const ReadDepths& asked, const ReadDepths& peer) {
  const ReadDepthLimits limits = context.port.device.read_depth.value_or(ReadDepthLimits{255, 255});
  const int most = std::min(asked.outgoing, limits.outgoing);
  const int least = std::min({most, peer.incoming, limits.incoming});
  if (context.port.Has(Cap::kIbCm))
    PORTCAP_TRY(ExpectEqual("the outgoing depth", got.outgoing, least));
  PORTCAP_TRY(
      Expect(got.outgoing >= least && got.outgoing <= most,
             fmt::format("the outgoing depth, {}, is from {} to {}", got.outgoing, least, most)));
  return ExpectEqual("the incoming depth", got.incoming,
                     std::min({asked.incoming, peer.outgoing, limits.incoming, limits.outgoing}));
}

}  // namespace

Result<void> ServeCall(const ScenarioContext& context) {
  Listener listener =
      PORTCAP_TRY(Listener::Open(std::span(&context.server, 1), context.environment));
  Call call = PORTCAP_TRY(Call::Answer(context, listener, {.private_data = ToBytes(kReply)}));
  PORTCAP_TRY(ExpectOnCellsPort(context, call.connection().path()));
  PORTCAP_TRY(
      ExpectEqual("the request's data", TextOf(call.connection().private_data()), kQuestion));
  return call.HearGoodbye();
}

Result<void> MakeCall(const ScenarioContext& context) {
  Call call = PORTCAP_TRY(Call::Dial(context, {.private_data = ToBytes(kQuestion)}));
  PORTCAP_TRY(ExpectOnCellsPort(context, call.connection().path()));
  PORTCAP_TRY(ExpectEqual("the accept's data", TextOf(call.connection().private_data()), kReply));
  return call.SayGoodbye();
}

Result<void> ServePing(const ScenarioContext& context) {
  Listener listener =
      PORTCAP_TRY(Listener::Open(std::span(&context.server, 1), context.environment));
  const std::uint32_t rounds =
      PORTCAP_TRY(ping::Serve(PORTCAP_TRY(listener.AwaitRequest()), kTimeout));
  return ExpectEqual("the number of rounds", rounds, ping::ClientOptions().rounds);
}

Result<void> Ping(const ScenarioContext& context) {
  // Many packets, and a part of one.
  const ping::ClientOptions options{.payload_size = 65536 + 7, .timeout = kTimeout};
  const ping::ClientReport report =
      PORTCAP_TRY(ping::RunClient(std::span(&context.server, 1), options, context.environment));
  return ExpectOnCellsPort(context, report.path);
}

Result<void> ServeRejects(const ScenarioContext& context) {
  Listener listener = PORTCAP_TRY(ListenOnAll(context));
  PORTCAP_TRY(PORTCAP_TRY(listener.AwaitRequest()).Reject(ToBytes(kRefusal)));
  PORTCAP_TRY(listener.AwaitRequest());  // Dropped unanswered.
  return PORTCAP_TRY(Call::Answer(context, listener)).HearGoodbye();
}

Result<void> GetRejected(const ScenarioContext& context) {
  for (const auto& [name, data] :
       {std::pair("The program rejects", kRefusal),
        std::pair("The program drops the request", std::string_view())}) {
    const Result<Call, ConnectError> call = Call::Dial(context);
    PORTCAP_TRY(ExpectFailure("connecting", call, ErrorCode::kRejected));
    PORTCAP_TRY(Expect(call.error().event.has_value(), "the error holds the event"));
    PORTCAP_TRY(ExpectEqual("the reject's data",
                            TextOf(call.error().event->parameters.private_data), data));
    Observe(name, RawEnding(call.error()));
  }
  return PORTCAP_TRY(Call::Dial(context)).SayGoodbye();
}

Result<void> CallNobody(const ScenarioContext& context) {
  const Result<Call, ConnectError> call = Call::Dial(context);
  PORTCAP_TRY(ExpectFailure("connecting", call, ErrorCode::kNoListener));
  Observe("Nobody listens", RawEnding(call.error()));
  return {};
}

Result<void> ServeReadDepths(const ScenarioContext& context) {
  Listener listener = PORTCAP_TRY(ListenOnAll(context));
  for (const DepthCase& depths : kDepthCases) {
    Call call = PORTCAP_TRY(Call::Answer(context, listener, {.read_depths = depths.server}));
    PORTCAP_TRY(
        CheckDepths(context, call.connection().read_depths(), depths.server, depths.client));
    PORTCAP_TRY(call.HearGoodbye());
  }
  return {};
}

Result<void> OfferReadDepths(const ScenarioContext& context) {
  for (const DepthCase& depths : kDepthCases) {
    Call call = PORTCAP_TRY(Call::Dial(context, {.read_depths = depths.client}));
    const ReadDepths got = call.connection().read_depths();
    Observe(fmt::format("Client's read depths out/in, asking {}", depths.name),
            fmt::format("{}/{}", got.outgoing, got.incoming));
    PORTCAP_TRY(CheckDepths(context, got, depths.client, depths.server));
    PORTCAP_TRY(call.SayGoodbye());
  }
  return {};
}

Result<void> ServeUntilHungUp(const ScenarioContext& context) {
  Listener listener = PORTCAP_TRY(ListenOnAll(context));
  // Once by Disconnect, and once by the connection's destructor.
  for (int i = 0; i < 2; ++i) {
    Call call = PORTCAP_TRY(Call::Answer(context, listener));
    PORTCAP_TRY(call.HearGoodbye());
    PORTCAP_TRY(ExpectFlushed(call));
  }
  return {};
}

Result<void> HangUp(const ScenarioContext& context) {
  Call call = PORTCAP_TRY(Call::Dial(context));
  PORTCAP_TRY(call.SayGoodbye());
  PORTCAP_TRY(ExpectFlushed(call));
  return PORTCAP_TRY(Call::Dial(context)).Say();
}

Result<void> ServeAndHangUp(const ScenarioContext& context) {
  Listener listener = PORTCAP_TRY(ListenOnAll(context));
  Call call = PORTCAP_TRY(Call::Answer(context, listener));
  PORTCAP_TRY(call.Repeat());
  // The client's second call says that it has the echo.
  PORTCAP_TRY(PORTCAP_TRY(listener.AwaitRequest()).Reject());
  PORTCAP_TRY(call.connection().Disconnect(kTimeout));
  return ExpectFlushed(call);
}

Result<void> GetHungUp(const ScenarioContext& context) {
  Call call = PORTCAP_TRY(Call::Dial(context));
  PORTCAP_TRY(call.Say());
  PORTCAP_TRY(ExpectFailure("the signalling call", Call::Dial(context), ErrorCode::kRejected));
  PORTCAP_TRY(call.connection().AwaitDisconnect(kTimeout));
  return ExpectFlushed(call);
}

}  // namespace portcap::matrix
