#pragma once

#include <optional>

#include "portcap/tools/commands/matrix/scenarios/context.h"

namespace portcap::matrix {

// On every address of the cell's family, so that it outlasts changes to the network.
Result<Listener> ListenOnAll(const ScenarioContext& context);

// One end of a connection whose path has been checked against the kernel's, and that can show that
// it is alive.
class Call {
 public:
  static Result<Call, ConnectError> Dial(const ScenarioContext& context,
                                         ConnectionOptions options = {});
  static Result<Call, ConnectError> Dial(const ScenarioContext& context, const Endpoint& peer,
                                         ConnectionOptions options);
  static Result<Call, ConnectError> Answer(const ScenarioContext& context, Listener& listener,
                                           ConnectionOptions options = {});

  Connection& connection() { return connection_; }

  // The client sends a number, and the server sends it back. Nothing, without a data path.
  Result<void> Say();
  Result<void> Repeat();

  // Say, then disconnect; Repeat, then see the disconnect.
  Result<void> SayGoodbye();
  Result<void> HearGoodbye();

 private:
  Call(Connection connection, std::optional<Buffer> inbox)
      : connection_(std::move(connection)), inbox_(std::move(inbox)) {}

  template <typename Options, typename Open>
  static Result<Call, ConnectError> Make(const ScenarioContext& context, Options options,
                                         Open open);

  Connection connection_;
  std::optional<Buffer> inbox_;  // Always posted.
  std::uint64_t count_ = 0;
};

}  // namespace portcap::matrix
