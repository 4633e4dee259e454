#include "portcap/fabric/transport/transport.h"

#include "portcap/fabric/transport/iwarp_receiver.h"
#include "portcap/fabric/transport/iwarp_sender.h"
#include "portcap/fabric/transport/rc_requester.h"
#include "portcap/fabric/transport/rc_responder.h"
#include "portcap/fabric/transport/requests.h"
#include "portcap/fabric/transport/unreliable.h"

namespace portcap::fabric::transport {
namespace {

// RC, or one half of it for XRC.
class Reliable final : public Transport {
 public:
  Reliable(QpContext& qp, ibv_qp_type type)
      : qp_(qp),
        service_(type == IBV_QPT_RC ? ib::Service::kRc : ib::Service::kXrc),
        responds_(type != IBV_QPT_XRC_SEND) {}

  // By turns, so that neither half starves the other of the link. A reply never overtakes the
  // acknowledgement of what it answers, so the peer sees its own completion first.
  void Advance() override {
    for (int idle_turns = 0; idle_turns < 2 && !qp_.HasStopped(); responding_ = !responding_) {
      const bool sent = responding_ ? responder_.SendNext()
                                    : responder_.HasAcknowledgedAll() && requester_.SendNext();
      idle_turns = sent ? 0 : idle_turns + 1;
    }
    requester_.StartTimer();
  }

  void OnPacket(const Packet& packet) override {
    const std::optional<ib::Burst> burst = Admit(qp_, service_, packet);
    if (!burst) return;
    if (!ib::IsRequest(burst->headers.operation)) return requester_.OnResponse(*burst);
    if (!responds_) return qp_.CountRefusal();
    heard_ = true;
    responder_.OnRequest(*burst);
  }

  void OnProbeAnswer() override { requester_.OnProbeAnswer(); }
  void OnOverflow() override { requester_.ExcuseRetry(); }

  void Stop() override {
    requester_.Stop();
    responder_.Stop();
  }

  bool IsDrained() const override { return requester_.IsDrained(); }
  bool OwesResponse() const override { return responder_.OwesResponse(); }
  bool HasHeardRequest() const override { return heard_; }
  std::uint32_t send_psn() const override { return requester_.next_psn(); }
  std::uint32_t receive_psn() const override { return responder_.expected_psn(); }

 private:
  QpContext& qp_;
  const ib::Service service_;
  const bool responds_;
  RcRequester requester_{qp_, service_};
  RcResponder responder_{qp_, service_};
  bool responding_ = false;  // Whose turn it is.
  bool heard_ = false;
};

class Iwarp final : public Transport {
 public:
  explicit Iwarp(QpContext& qp) : qp_(qp), sender_(qp), receiver_(qp, sender_) {}

  void Advance() override { sender_.Advance(); }

  void OnPacket(const Packet& packet) override {
    heard_ = true;
    receiver_.OnBytes(packet.content);
  }

  void OnStreamOpened(const StreamOpened& opened) override {
    sender_.Open(opened);
    receiver_.Open(opened.handover);
    heard_ = opened.handover.rtr != iwarp::RtrKinds{};
  }

  void OnStreamCorrupt() override {
    sender_.SendTerminate({iwarp::TerminateCode::kBadCrc});
    qp_.Fail(IBV_EVENT_QP_FATAL);
  }

  // It leaves RTS only to close, which flushes everything.
  bool IsDrained() const override { return true; }

  // iWARP has no PSNs. This shows the side that accepted whether the peer's first frame has come.
  std::uint32_t receive_psn() const override { return heard_ ? 1 : 0; }

 private:
  QpContext& qp_;
  IwarpSender sender_;
  IwarpReceiver receiver_;
  bool heard_ = false;
};

}  // namespace

std::unique_ptr<Transport> MakeIbTransport(QpContext& qp, ibv_qp_type type) {
  if (type == IBV_QPT_UD) return std::make_unique<Ud>(qp);
  if (type == IBV_QPT_UC) return std::make_unique<Uc>(qp);
  return std::make_unique<Reliable>(qp, type);
}

std::unique_ptr<Transport> MakeIwarpTransport(QpContext& qp) { return std::make_unique<Iwarp>(qp); }

}  // namespace portcap::fabric::transport
