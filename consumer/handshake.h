#pragma once

#include <memory>
#include <optional>

#include "portcap/consumer/errand.h"
#include "portcap/consumer/resolution.h"
#include "portcap/consumer/session.h"
#include "portcap/consumer/task.h"

namespace portcap {

// Takes one id to a Connection, from either end. What differs between transports is here.
class Handshake final : public Task {
 public:
  using Started = Result<std::unique_ptr<Handshake>, ConnectError>;

  static Started Connect(SessionParts parts, const std::optional<Address>& source,
                         const ConnectionOptions& options, Duration timeout);
  static Started Accept(std::unique_ptr<Session> session, const CmParameters& request,
                        const ConnectionOptions& options);

  Handshake(std::unique_ptr<Session> session, ConnectionOptions options, Duration timeout);
  ~Handshake() override;

  Progress Advance() override;
  void AddTo(Interest& interest) const override;

 private:
  Result<void> SendRequest(const std::optional<ib_uverbs_qp_attr>& initial);
  Result<void> SendAccept(const CmParameters& request);
  Result<void> TakeReply(const CmParameters& reply);
  void TakeIwarpDepths(const CmParameters& established);
  Error BlamePeer(const Error& error) const;

  Result<CmParameters> Prepare(ReadDepths depths, std::optional<ib_uverbs_qp_attr> initial = {});
  Result<void> MoveQp(const ib_uverbs_qp_attr& abi);
  Result<void> MakeQpReady();

  Question question() const;
  Queues& queues() const { return session_.work->queues(); }
  const Port& port() const { return session_.path->port; }

  Session& session_;  // That of connection_.
  Connection connection_;
  ConnectionOptions options_;
  Deadline deadline_;
  std::optional<Resolution> resolution_;

  // On iWARP: the command that sends the request, until that has been answered.
  std::optional<Errand<Result<void>>> call_;
};

// Fails if no handshake could go by them.
Result<void> CheckOptions(const ConnectionOptions& options);

}  // namespace portcap
