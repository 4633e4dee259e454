#pragma once

#include <list>
#include <memory>
#include <optional>

#include "portcap/consumer/events/group_member.h"
#include "portcap/consumer/messaging/inbox.h"
#include "portcap/consumer/messaging/rail_acceptor.h"
#include "portcap/consumer/messaging/transfer_queue.h"

namespace portcap::messaging {

// The state of a Session. It never blocks, and nothing that it is told takes effect until Advance.
// session_rails.cc has what follows from the rails' events, and session_end.cc the ways to end.
class SessionState {
 public:
  using OnDone = TransferQueue::OnDone;

  // The context must outlive it. The first opens a session, and the second takes a peer's.
  SessionState(Context& context, std::uint64_t id, std::string peer, Duration timeout);
  SessionState(Context& context, std::uint64_t id, const Hello& request);

  std::uint64_t id() const { return id_; }
  const std::optional<SessionKey>& peer_key() const { return peer_key_; }
  SessionStatus status() const;

  // From the messenger.
  void OnEvent(const GroupEvent& event);
  void OnRequest(Request request);
  void OnHostChanged();
  void AnnounceAddresses();
  void DropIdleRegistrations();
  void Advance();

  // The side that accepted counts from the peer's first frame, since a peer may try several
  // addresses.
  bool opened() const { return opened_; }

  // Why nothing more can be sent, or a message of that size never can.
  Result<void> CheckTakes(std::uint64_t message_size = 0);
  bool Has(Outbox::Room room) const { return opened_ && outbox_.Has(room); }

  // Each needs that check to pass, and room.
  void Send(ByteView message) { outbox_.AppendMessage(message); }
  Result<void> Offer(Slice message, OnDone on_done);
  Result<void> Transfer(std::span<const Operation> batch, std::optional<ByteView> notice,
                        OnDone on_done);

  std::size_t unsent_bytes() const { return outbox_.unsent().size(); }

  const Inbox& inbox() const { return inbox_; }
  Message TakeMessage();  // The inbox has one.

  Result<Region> Expose(Slice memory, Access access);
  void Revoke(std::uint64_t region);

  // The close follows the transfers that are under way.
  void StartClose() { closing_ = true; }
  bool closing() const { return closing_; }
  bool peer_has_received_close() const {
    return outbox_.closed() && outbox_.consumed() == outbox_.end();
  }

  // The program has seen the peer's close.
  void TakeClose();

  // If one program waits for room while the other waits for it to receive a close, neither goes on.
  void SetWaitsForRoom(bool waits) { waits_for_room_ = waits; }
  bool is_peer_blocked() const {
    return peer_blocked_at_ == inbox_.ack().consumed && inbox_.has_message();
  }

  // For a session that the program has let go of: it ends once all that was sent has arrived.
  void StartLeaving();
  void Abort();
  void Break(const Error& cause);  // The peer is told the cause.

  // Empty until it has ended. It has finished once the peer has been told, too.
  const std::optional<Result<void>>& outcome() const { return outcome_; }
  bool may_have_lost_data() const {
    return lost_transfers_ || outbox_.messages_arrived() < outbox_.messages_sent();
  }
  // The outcome, which the program is then taken to know. So is a failure that CheckTakes gives.
  Result<void> ReportOutcome();
  bool has_unreported_loss() const { return outcome_ && !reported_ && may_have_lost_data(); }
  bool finished() const { return outcome_ && rails_.empty(); }

 private:
  struct Offered {
    std::uint64_t end;  // Of its record.
    std::uint64_t region;
    OnDone on_done;
    bool is_being_read = false;
  };

  SessionState(Context& context, std::uint64_t id);

  TimePoint Now() const { return context_.clock().Now(); }
  TimePoint After(Duration delay) const { return TimeAfter(Now(), delay); }

  void AddRail(NewRail made);
  RailStatus& StatusOf(const Connection& connection);
  void OnHandshakeReady(std::uint64_t tag);
  Result<void> OnFrame(Rail& rail, const ibv_wc& completion);
  Result<void> OnAck(Ack ack);
  Result<void> OnControl(Rail& rail, const Control& control);
  void OnAskedFor(std::uint64_t region);
  void OnFence(Rail& carrier, const Fence& fence);
  Result<Region> AddRegion(Slice memory, Access access, bool is_message);
  void StartReads();
  void OnMessageRead(const Result<void>& result);
  bool DropFailedRails();
  void Drop(std::unique_ptr<Rail> rail);
  void ChooseStreamRail();
  void Flush();
  void CheckTimers();
  void SetTimer();

  void AdvanceClose();
  void OnPeerEnded(ByteView reason);
  void LoseForLackOfRails();

  // The peer is told the reason, if there is one. That of an orderly close is the empty text.
  void End(const Error& cause, std::optional<std::string_view> reason);
  Result<void> OutcomeOf(const Error& cause, std::size_t transfers_in_doubt) const;

  Context& context_;
  const std::uint64_t id_;
  Tags tags_;
  GroupMember timer_;
  std::optional<SessionKey> peer_key_;
  std::string peer_name_;
  std::uint64_t peer_max_message_size_ = 0;
  bool opened_ = false;

  Outbox outbox_;
  Inbox inbox_;
  Ack told_;  // What the peer was last sent of the inbox's.
  std::list<Offered> offered_;
  RegionTable regions_;
  TransferQueue transfers_;
  std::optional<Error> unreadable_;  // Why a message of the peer's could not be read.
  std::size_t own_transfers_ = 0;    // The others are reads of the peer's messages.

  std::list<RailStatus> rail_statuses_;
  std::optional<RailDialer> dialer_;
  std::optional<RailAcceptor> acceptor_;
  Rails rails_;  // After all whose memory they use.
  Rail* stream_rail_ = nullptr;
  std::optional<Error> last_rail_failure_;

  // Rails that connect, and then fail under every load, must not keep a session alive for ever.
  int failures_without_progress_ = 0;
  TimePoint first_such_failure_;

  bool timer_is_due_ = false;
  bool must_ack_ = false;
  TimePoint ack_at_ = TimePoint::max();
  TimePoint shrink_at_ = TimePoint::max();
  TimePoint dial_at_ = TimePoint::max();
  TimePoint lost_at_ = TimePoint::max();
  std::optional<TimePoint> leave_at_;

  bool waits_for_room_ = false;
  std::optional<std::uint64_t> told_blocked_at_;
  std::optional<std::uint64_t> peer_blocked_at_;
  bool closing_ = false;
  bool said_goodbye_ = false;  // On each rail that there is now.
  bool peer_said_goodbye_ = false;
  bool lost_transfers_ = false;
  bool reported_ = false;
  std::optional<Result<void>> outcome_;
};

}  // namespace portcap::messaging
