#pragma once

#include <cstdint>
#include <optional>

#include "portcap/fabric/transport/executor.h"
#include "portcap/fabric/transport/transport.h"
#include "portcap/wire/ib/transport.h"

// The services that acknowledge nothing. A request completes when the link has taken it.
namespace portcap::fabric::transport {

class Unreliable : public Transport {
 public:
  void Advance() final;
  bool IsDrained() const final { return offset_ == 0; }
  std::uint32_t send_psn() const final { return (qp_.attributes().sq_psn + sent_) & ib::kPsnMask; }

 protected:
  Unreliable(QpContext& qp, ib::Service service) : qp_(qp), service_(service) {}

  QpContext& qp_;
  const ib::Service service_;

 private:
  ibv_wc_status SendPart(SendWqe& work);

  std::uint32_t sent_ = 0;    // Packets.
  std::uint32_t offset_ = 0;  // In the first work.
};

// Drops a datagram that has the wrong qkey, or finds no receive.
class Ud final : public Unreliable {
 public:
  explicit Ud(QpContext& qp) : Unreliable(qp, ib::Service::kUd) {}

  void OnPacket(const Packet& packet) override;
  std::uint32_t receive_psn() const override { return qp_.attributes().rq_psn; }
};

// Drops the rest of a message that has lost a packet or is refused, and goes on with the next.
class Uc final : public Unreliable {
 public:
  explicit Uc(QpContext& qp) : Unreliable(qp, ib::Service::kUc) {}

  void OnPacket(const Packet& packet) override;
  bool HasHeardRequest() const override { return expected_psn_.has_value(); }
  std::uint32_t receive_psn() const override {
    return expected_psn_.value_or(qp_.attributes().rq_psn);
  }

 private:
  RequestFault Execute(const ib::Burst& request);

  Executor executor_{qp_};
  std::optional<std::uint32_t> expected_psn_;
};

}  // namespace portcap::fabric::transport
