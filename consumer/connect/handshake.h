#pragma once

#include <memory>
#include <optional>

#include "portcap/base/thread/async_call.h"
#include "portcap/consumer/connect/connect_operation.h"
#include "portcap/consumer/connect/mpa_probe.h"
#include "portcap/consumer/connect/resolution.h"
#include "portcap/consumer/data/connection_state.h"

namespace portcap {

// Takes one id to a Connection, from either end. What differs between transports is here.
class Handshake final : public ConnectOperation {
 public:
  using Started = Result<std::unique_ptr<Handshake>, ConnectError>;

  static Started Connect(ConnectionParts parts, const std::optional<Address>& source,
                         const ConnectionOptions& options, Duration timeout);
  static Started Accept(std::unique_ptr<ConnectionState> connection_state,
                        const CmParameters& request, const ConnectionOptions& options);

  Handshake(std::unique_ptr<ConnectionState> connection_state, ConnectionOptions options,
            Duration timeout);
  ~Handshake() override;

  Progress Advance() override;
  void AddTo(WaitSet& wait_set) const override;

 private:
  Result<void> StartProbeIfNeeded();
  Result<bool> PollProbe();
  Result<void> SendRequest(const std::optional<ib_uverbs_qp_attr>& initial);
  Result<void> SendAccept(const CmParameters& request);
  Result<void> TakeReply(const CmParameters& reply);
  void TakeIwarpDepths(const CmParameters& established);
  Error PreferDisconnectCause(const Error& error) const;

  Result<CmParameters> Prepare(ReadDepths depths, std::optional<ib_uverbs_qp_attr> initial = {});
  Result<void> MoveQp(const ib_uverbs_qp_attr& abi);
  Result<void> MakeQpReady();

  ExpectedEvent expected() const;
  QueuePair& queue_pair() const { return connection_state_.work->queue_pair(); }
  const Port& port() const { return connection_state_.path->port; }

  ConnectionState& connection_state_;  // That of connection_.
  Connection connection_;
  ConnectionOptions options_;
  Deadline deadline_;
  std::optional<Address> source_;
  std::optional<Resolution> resolution_;
  std::shared_ptr<const MpaProbe> probe_;  // Between the resolution and the request.

  // On iWARP: the command that sends the request, until that has been answered.
  std::optional<AsyncCall<Result<void>>> call_;
};

// Fails if no handshake could go by them.
Result<void> CheckOptions(const ConnectionOptions& options, const Environment& environment);

}  // namespace portcap
