// Both sides use bare ids, since the library refuses what the table says is too long. Each request
// tells the server how to answer.

#include <algorithm>

#include "portcap/consumer/data/queue_pair.h"
#include "portcap/tools/commands/matrix/scenarios/kernel_oracle.h"
#include "portcap/tools/commands/matrix/scenarios/roles.h"

namespace portcap::matrix {
namespace {

enum class Response : std::uint8_t { kAccept = 1, kReject, kRejectAndStop };

// Starts each message. The rest is a pattern with no zeros, so padding cannot pass for it.
struct Preamble {
  std::uint8_t length = 0;  // Of this message.
  Response answer = Response::kAccept;
  std::uint8_t answer_length = 0;
  std::uint8_t request_seen_as = 0;  // In an answer: the request's length, or 0 if it was damaged.
};

constexpr int kShort = 8;

Bytes MakeMessage(const Preamble& preamble) {
  Bytes message(std::max<std::size_t>(preamble.length, sizeof preamble));
  for (std::size_t i = 0; i < message.size(); ++i) message[i] = static_cast<std::byte>(i % 255 + 1);
  std::ranges::copy(BytesOf(preamble), message.begin());
  return message;
}

// The length that arrived, or 0 if it is not a whole message and then zeros.
int LengthIfIntact(const Bytes& received) {
  const auto preamble = Load<Preamble>(received);
  if (preamble.length == 0 || preamble.length > received.size()) return 0;
  Bytes expected = MakeMessage(preamble);
  expected.resize(received.size());
  return expected == received ? static_cast<int>(received.size()) : 0;
}

Result<QueuePair> MakeQp(const ScenarioContext& context) {
  return QueuePair::Create(context.environment, context.port, {.depth = 1});
}

Result<void> AnswerRequest(const ScenarioContext& context, CmId id, const Bytes& request) {
  const auto asked = Load<Preamble>(request);
  const Bytes reply =
      MakeMessage({.length = asked.answer_length,
                   .request_seen_as = static_cast<std::uint8_t>(LengthIfIntact(request))});
  // A command that fails is part of the test: the client sees what the kernel makes of it.
  if (asked.answer != Response::kAccept) {
    (void)id.Reject(reply);
    return {};
  }
  const QueuePair queue_pair = PORTCAP_TRY(MakeQp(context));
  PORTCAP_TRY(id.MigrateTo(PORTCAP_TRY(context.environment.channels->Open())));
  if (!id.Accept({.qp_number = queue_pair.qp()->qp_num, .private_data = reply})) return {};
  // The client drops its id once it has the answer.
  std::optional<CmEvent> event;
  do {
    event = PORTCAP_TRY(AwaitEvent(id.channel(), Deadline(kTimeout)));
  } while (event && event->type == CmEventType::kEstablished);
  return {};
}

struct Delivery {
  int seen_as = 0;     // The length that arrived intact, or 0.
  std::string ending;  // Otherwise, what the client got.
};

// Sends `length` bytes in the request if `answer` is empty, and otherwise asks for them.
Result<Delivery> Deliver(const ScenarioContext& context, std::optional<Response> answer,
                         int length) {
  const Preamble preamble{.length = static_cast<std::uint8_t>(answer ? kShort : length),
                          .answer = answer.value_or(Response::kAccept),
                          .answer_length = static_cast<std::uint8_t>(answer ? length : kShort)};
  const QueuePair queue_pair = PORTCAP_TRY(MakeQp(context));
  CmId id = PORTCAP_TRY(ResolveRaw(context, context.server));
  const Result<void> sent =
      id.Connect({.qp_number = queue_pair.qp()->qp_num, .private_data = MakeMessage(preamble)});
  if (!sent) return Delivery{.ending = RawEnding({sent.error()})};
  const std::optional<CmEvent> event = PORTCAP_TRY(AwaitEvent(id.channel(), Deadline(kTimeout)));
  PORTCAP_TRY(Expect(event.has_value(), "the request is answered"));

  const Bytes& reply = event->parameters.private_data;
  const int seen_as = answer ? LengthIfIntact(reply) : Load<Preamble>(reply).request_seen_as;
  return Delivery{seen_as, "client gets " + RawEnding({{}, event})};
}

Result<void> CheckMessage(const ScenarioContext& context, std::string_view name,
                          std::optional<Response> answer, int limit, bool padded) {
  for (const int length : {kShort, limit}) {
    const Delivery delivery = PORTCAP_TRY(Deliver(context, answer, length));
    PORTCAP_TRY(ExpectEqual(
        fmt::format("the length seen of {} bytes in {} ({})", length, name, delivery.ending),
        delivery.seen_as, padded ? limit : length));
  }
  Observe(fmt::format("Private data in {}", name),
          fmt::format("{}, {}", limit, padded ? "padded" : "exact"));
  const Delivery beyond = PORTCAP_TRY(Deliver(context, answer, limit + 1));
  Observe(fmt::format("One byte more in {}", name), beyond.seen_as > 0 ? "arrives" : beyond.ending);
  // iWARP's limit is siw's, and hardware or portcap's own stack may carry more.
  if ((!context.rig || context.own_stack) && context.port.Has(Cap::kIwCm)) return {};
  return Expect(beyond.seen_as == 0, fmt::format("{} bytes do not fit {}", limit + 1, name));
}

}  // namespace

Result<void> ServePrivateData(const ScenarioContext& context) {
  const std::shared_ptr<Channel> channel = PORTCAP_TRY(context.environment.channels->Open());
  CmId listener = PORTCAP_TRY(CmId::Create(channel));
  PORTCAP_TRY(listener.Bind(context.server.ToSockaddr()));
  PORTCAP_TRY(listener.Listen(0));
  while (true) {
    const CmEvent event = PORTCAP_TRY(AwaitRaw(*channel, CmEventType::kConnectRequest));
    const Bytes& request = event.parameters.private_data;
    PORTCAP_TRY(AnswerRequest(context, CmId::Adopt(channel, event), request));
    if (Load<Preamble>(request).answer == Response::kRejectAndStop) return {};
  }
}

Result<void> SendPrivateData(const ScenarioContext& context) {
  const PrivateDataLimits limits = PrivateDataLimitsOf(context.port).value_or(PrivateDataLimits{});
  PORTCAP_TRY(CheckMessage(context, "a request", std::nullopt, limits.connect, limits.padded));
  PORTCAP_TRY(CheckMessage(context, "an accept", Response::kAccept, limits.accept, limits.padded));
  PORTCAP_TRY(CheckMessage(context, "a reject", Response::kReject, limits.reject, limits.padded));
  PORTCAP_TRY(Deliver(context, Response::kRejectAndStop, kShort));

  const ConnectionOptions oversized{.private_data =
                                        Bytes(static_cast<std::size_t>(limits.connect) + 1)};
  return ExpectFailure("Connect with too much data",
                       Connect(std::span(&context.server, 1), oversized, context.environment),
                       ErrorCode::kInvalidArgument);
}

}  // namespace portcap::matrix
