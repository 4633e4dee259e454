#include "portcap/tools/commands/matrix/scenarios/call.h"

#include "portcap/tools/commands/matrix/scenarios/kernel_oracle.h"

namespace portcap::matrix {

Result<Listener> ListenOnAll(const ScenarioContext& context) {
  const Endpoint all{IpAddress{.family = context.address.family}, context.server.port};
  return Listener::Open(std::span(&all, 1), context.environment);
}

template <typename Options, typename Open>
Result<Call, ConnectError> Call::Make(const ScenarioContext& context, Options options, Open open) {
  std::optional<Buffer> inbox;
  if (context.has_data_path()) inbox.emplace(sizeof count_);
  options.prepare = [&](Connection& connection) -> Result<void> {
    return inbox ? connection.PostReceive(*inbox) : Result<void>();
  };
  Connection connection = PORTCAP_TRY(open(options));
  PORTCAP_TRY(ExpectKernelAgrees(connection));
  return Call(std::move(connection), std::move(inbox));
}

Result<Call, ConnectError> Call::Dial(const ScenarioContext& context, ConnectionOptions options) {
  return Dial(context, context.server, std::move(options));
}

Result<Call, ConnectError> Call::Dial(const ScenarioContext& context, const Endpoint& peer,
                                      ConnectionOptions options) {
  return Make(context, std::move(options), [&](const ConnectionOptions& completed) {
    return Connect(std::span(&peer, 1), completed, context.environment);
  });
}

Result<Call, ConnectError> Call::Answer(const ScenarioContext& context, Listener& listener,
                                        ConnectionOptions options) {
  Request request = PORTCAP_TRY(listener.AwaitRequest());
  return Make(context, std::move(options), [&](const ConnectionOptions& completed) {
    return std::move(request).Accept(completed);
  });
}

Result<void> Call::Say() {
  if (!inbox_) return {};
  const Buffer message(sizeof count_);
  std::ranges::copy(BytesOf(++count_), message.bytes().begin());
  PORTCAP_TRY(connection_.PostSend(message));
  for (int i = 0; i < 2; ++i) PORTCAP_TRY(connection_.AwaitCompletion(kTimeout));
  PORTCAP_TRY(ExpectEqual("the echo", Load<std::uint64_t>(inbox_->bytes()), count_));
  return connection_.PostReceive(*inbox_);
}

// Does not wait for its own send: the client may disconnect before that completes.
Result<void> Call::Repeat() {
  if (!inbox_) return {};
  while (PORTCAP_TRY(connection_.AwaitCompletion(kForever)).opcode != IBV_WC_RECV) {
  }
  PORTCAP_TRY(ExpectEqual("the message", Load<std::uint64_t>(inbox_->bytes()), ++count_));
  PORTCAP_TRY(connection_.PostReceive(*inbox_));
  return connection_.PostSend(*inbox_);
}

Result<void> Call::SayGoodbye() {
  PORTCAP_TRY(Say());
  Result<void> closed = connection_.Disconnect(kTimeout);
  // Without READs the library cannot know on iWARP what the echo has shown.
  const bool only_the_echo_confirms = !closed && closed.error().code == ErrorCode::kUnconfirmed &&
                                      connection_.read_depths().outgoing == 0;
  return only_the_echo_confirms ? Result<void>() : closed;
}

Result<void> Call::HearGoodbye() {
  PORTCAP_TRY(Repeat());
  return connection_.AwaitDisconnect(kTimeout);
}

}  // namespace portcap::matrix
