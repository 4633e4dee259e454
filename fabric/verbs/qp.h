#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "portcap/fabric/transport/transport.h"
#include "portcap/fabric/verbs/address.h"
#include "portcap/fabric/verbs/completion_queue.h"
#include "portcap/fabric/verbs/egress.h"
#include "portcap/fabric/verbs/qp_checks.h"
#include "portcap/fabric/verbs/receive_queue.h"
#include "portcap/fabric/verbs/send_queue.h"

namespace portcap::fabric::verbs {

// A queue pair: its state and its queues, and all that its transport needs of them.
class Qp final : private transport::QpContext, NonCopyable {
 public:
  // `given` has been checked, and holds null for each object that the type has no use for.
  Qp(Adapter& adapter, QpName name, const ibv_qp_init_attr_ex& given);
  ~Qp() override;

  // From the program.
  int Modify(const ibv_qp_attr& wanted, unsigned mask);
  ibv_qp_attr Query() const;
  int PostSend(ibv_send_wr* list, ibv_send_wr** bad);
  int PostAllOrNone(std::span<const ibv_send_wr> requests, ibv_mw_type window_type = IBV_MW_TYPE_2);
  int PostRecv(ibv_recv_wr* list, ibv_recv_wr** bad);

  void ReleasePosts();

  // From the fabric. An iWARP QP owes credit only for what comes by the uplink.
  void OnPacket(const Packet& packet);
  void ReturnCredit(const Packet& packet);
  void OnEvent(const QpEvent& event);
  void Advance();  // Does whatever the state and the queues now call for.

  // Enters the error state, unless the QP is there already or has not left RESET.
  void Fail(std::optional<ibv_event_type> event) override;

  bool CompletesOn(const Cq& cq) const { return send_cq.get() == &cq || recv_cq.get() == &cq; }

  const ibv_qp_attr& attributes() const override { return attributes_; }
  ibv_qp_state state() const { return attributes_.qp_state; }
  const Port& port() const { return *adapter.FindPort(attributes_.port_num); }

  Adapter& adapter;
  const QpName name;
  const ibv_qp_type type;
  const ibv_qp_cap capacity;
  const bool signals_all;
  const unsigned sink_access;  // What the region that a READ fills must allow.
  const Use<Pd> pd;
  const Use<Cq> send_cq;
  const Use<Cq> recv_cq;
  const Use<Srq> srq;
  const std::shared_ptr<XrcDomain> domain;

  std::vector<ibv_qp*> handles;  // Each gets its events. Only an XRC receiver has several.

  // The options mean nothing here. Those wanted take effect at the next Modify.
  static constexpr std::uint32_t kEceOptions = 0xf;
  std::uint32_t ece_options = kEceOptions;
  std::optional<std::uint32_t> wanted_ece_options;

 private:
  // Where a request lands: whose rkeys it uses, whose receives it takes, and where those complete.
  struct ReceiveTarget {
    const Pd& pd;
    Cq& cq;
    Srq* shared;
  };

  std::uint32_t number() const override { return name.number; }
  std::uint16_t pkey() const override { return path_.pkey.value; }
  bool HasStopped() const override;
  void CountRefusal() override;
  Timer After(Duration delay, TimerQueue::Work work) override;

  bool LinkHasRoom(const SendWqe* datagram) override { return egress_.HasRoom(datagram); }
  bool LinkHasRoomForAcknowledgement() override { return egress_.HasRoomForAcknowledgement(); }
  PacketBuffer Allocate(std::size_t size, const SendWqe* datagram) override {
    return egress_.Allocate(size, datagram);
  }
  void Transmit(PacketBuffer content, const PacketDetails& details) override {
    egress_.Transmit(std::move(content), details);
  }
  bool LinkIsBackedUp() override { return egress_.IsBackedUp(); }
  void SendProbe() override { uplink().Report(name, Probe{egress_.destination()}); }

  Fifo<SendWqe>& works() override { return send_queue_.works(); }
  void CompleteFirst(ibv_wc_status status) override;
  ibv_wc_status RunLocally(const SendWqe& work) override;
  std::optional<MemoryCursor> OpenSource(SendWqe& work, std::size_t offset,
                                         std::size_t size) override;
  std::optional<MemoryCursor> OpenSink(const SendWqe& work, std::size_t offset,
                                       std::size_t size) override;
  bool MayBeSink(const SendWqe& work) override;

  bool HasSrq(std::uint32_t srq_number) const override { return TargetFor(srq_number).has_value(); }
  std::variant<Memory, Denial> OpenRemote(std::uint32_t srq_number, const ibv_sge& range,
                                          unsigned access, std::size_t offset,
                                          std::size_t size) override;
  bool InvalidateForPeer(std::uint32_t srq_number, std::uint32_t rkey) override;
  std::optional<std::uint64_t> ClaimReceive(std::uint32_t srq_number) override;
  std::optional<MemoryCursor> OpenReceive(std::size_t offset, std::size_t size) override;
  void CompleteReceive(ibv_wc_status status, const transport::Received& message) override;

  Uplink& uplink() const { return adapter.engine.uplink(); }
  void Reset();
  void Show();
  void Enter(ibv_qp_state next);
  void Aim();
  void Push(SendWqe work);
  void Submit();
  void AnswerProbes();
  void Flush();
  void Raise(ibv_event_type event);
  void OnMoved(const QpMoved& moved);
  bool IsAddressedBy(const Packet& packet) const;
  // Only XRC reads the number. Empty if its domain has no such SRQ.
  std::optional<ReceiveTarget> TargetFor(std::uint32_t srq_number) const;

  ibv_qp_attr attributes_{};
  PathRecord path_;  // Of a UD QP's, only the pkey counts.
  SendQueue send_queue_;
  ReceiveQueue receive_queue_;
  std::optional<Receive> held_;  // The receive that a message is part of the way through.
  std::uint32_t held_srq_ = 0;
  Egress egress_{adapter.engine, name};
  QpChecks checks_{*this};
  bool wants_delay_ = false;  // For the work that has just been pushed.
  bool delayed_ = false;
  std::uint32_t unanswered_probes_ = 0;
  CreditDue consumed_;                               // Of an iWARP stream.
  std::unique_ptr<transport::Transport> transport_;  // It starts afresh at each reset.
};

}  // namespace portcap::fabric::verbs
