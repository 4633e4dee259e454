#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "portcap/fabric/verbs/address.h"
#include "portcap/fabric/verbs/completion_queue.h"
#include "portcap/fabric/verbs/receive_queue.h"
#include "portcap/fabric/verbs/requester.h"
#include "portcap/fabric/verbs/responder.h"
#include "portcap/fabric/verbs/send_queue.h"

namespace portcap::fabric::verbs {

// Where a request lands: whose rkeys it uses, whose receives it takes, and where those complete.
struct ReceiveTarget {
  const Pd& pd;
  Cq& cq;
  Srq* shared;
  ReceiveQueue& own;

  std::optional<Receive> Take() const { return shared != nullptr ? shared->Take() : own.Take(); }
  const Pd& receive_pd() const { return shared != nullptr ? shared->protection() : pd; }
};

// A queue pair: its state, its queues, and the way between them and the transports.
class Qp : NonCopyable {
 public:
  // `given` has been checked, and holds null for each object that the type has no use for.
  Qp(Adapter& adapter, QpName name, const ibv_qp_init_attr_ex& given);
  ~Qp();

  // From the program.
  int Modify(const ibv_qp_attr& wanted, unsigned mask);
  ibv_qp_attr Query() const;
  int PostSend(ibv_send_wr* list, ibv_send_wr** bad);
  int PostAllOrNone(std::span<const ibv_send_wr> requests);
  int PostRecv(ibv_recv_wr* list, ibv_recv_wr** bad);

  // From the fabric.
  void OnPacket(const Packet& packet);
  void OnMoved(QpState moved, iwarp::ReadDepths depths);

  // Does whatever the state and the queues now call for.
  void Advance();

  // Enters the error state, unless the QP is there already or has not left RESET.
  void Fail(std::optional<ibv_event_type> event = std::nullopt);

  PacketBuilder Compose(const Header& header) const { return {adapter.engine.uplink(), header}; }

  // To the connected peer, or along a datagram's path.
  void Transmit(PacketBuilder builder) {
    Transmit(std::move(builder), path_, attributes_.dest_qp_num);
  }
  void Transmit(PacketBuilder builder, PathRecord path, std::uint32_t remote_qp);

  // Whether the frames that a real sender would cut this message into have the sizes expected here.
  bool FitsMtu(const Header& header) const;

  // Only XRC reads the number. Empty if its domain has no such SRQ.
  std::optional<ReceiveTarget> InboxFor(std::uint32_t srq_number);
  Completion CompletionOf(const Receive& receive, ibv_wc_status status, const Header& header) const;
  bool CompletesOn(const Cq& cq) const { return send_cq.get() == &cq || recv_cq.get() == &cq; }

  const ibv_qp_attr& attributes() const { return attributes_; }
  ibv_qp_state state() const { return attributes_.qp_state; }
  const PathRecord& path() const { return path_; }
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
  void Reset();
  void Enter(ibv_qp_state next);
  void Flush();
  void Raise(ibv_event_type event);
  bool HasStopped() const;
  bool Accepts(const Packet& packet, const Header& header) const;

  ibv_qp_attr attributes_{};
  PathRecord path_;  // Of a UD QP's, only the pkey counts.
  bool has_heard_ = false;

  SendQueue send_queue_;
  ReceiveQueue receive_queue_;
  std::optional<Requester> requester_;  // Never empty. Both start afresh at each reset.
  std::optional<Responder> responder_;
};

}  // namespace portcap::fabric::verbs
