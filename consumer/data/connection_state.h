#pragma once

#include <memory>
#include <optional>

#include "portcap/consumer/connection.h"
#include "portcap/consumer/data/keepalive.h"
#include "portcap/consumer/data/work_tracker.h"
#include "portcap/consumer/events/group_member.h"
#include "portcap/consumer/events/host_watch.h"

namespace portcap {

struct Dial;

// What a handshake fills in. Each member outlives those below it.
struct ConnectionParts {
  Environment environment;
  HostWatch watch;
  IdEventQueue cm_events;
  SharedPath path;
  Endpoint peer;
  std::shared_ptr<const Dial> dial;  // Null on the side that accepts.
  std::uint16_t local_port = 0;      // Known only on the side that accepts.
  ReadDepths read_depths;
  Bytes private_data;                            // The peer's.
  std::optional<RemoteAddress> peer_probe_byte;  // What followed that.
  std::optional<Bytes> own_private_data;         // From `prepare`, until it is sent.
  Duration ack_timeout{};                        // The QP's. Zero on iWARP.
};

// The state of a Connection: it turns completions, CM events and changes of the host into one
// stream of outcomes. It never blocks. connection_close.cc has what confirms and closes.
class ConnectionState : public ConnectionParts {
 public:
  explicit ConnectionState(ConnectionParts parts) : ConnectionParts(std::move(parts)) {}

  static ConnectionState& Of(Connection& connection) { return *connection.connection_state_; }

  std::optional<WorkTracker> work;      // From when the handshake has made the QP.
  std::unique_ptr<GroupMember> member;  // Null unless it is in a poll group.

  Result<void> Establish(const ConnectionOptions& options);
  bool established() const { return established_; }
  Result<void> CheckEstablished() const;

  Result<void> SetPrivateData(ByteView data);

  Result<void> Post(std::span<const WorkRequest> requests);
  Result<void> Receive(std::span<const Slice> into, std::uint64_t tag);
  Result<Exposure> ExposeScoped(Slice memory, std::optional<Access> access);

  // The program may post to the QP itself from now on.
  void OnQpShared() { qp_shared_ = true; }

  // Whether there is a completion, or the connection has ended. It makes no system call unless
  // there is a probe to post, or something has gone wrong.
  bool HasOutcome();
  Result<ibv_wc, TransferError> TakeOutcome();

  // The same two in one, if the outcome is a success.
  bool TakeSuccess(ibv_wc& into);

  // Takes all that the CQ holds, and keeps it for the program.
  void Drain();

  // Each gives the sequence number whose confirmation is its success.
  Result<std::uint64_t> StartProbe();
  Result<std::uint64_t> StartFlush();
  std::uint64_t LastToConfirm() const;
  void Confirm(std::uint64_t sequence);
  bool IsSettled(std::uint64_t sequence);
  Result<void> FlushOutcome(std::uint64_t sequence);

  // Posts a probe whose completion the program gets, unless such a one is due.
  Result<void> Announce(std::uint64_t tag);

  // Whether a SEND is unacknowledged, as it is while the peer has no receive posted.
  bool IsSendStalled() const { return !iwarp() && work->delivery().has_unconfirmed_send(); }

  // An orderly close refuses new requests, and ends the connection once that one is confirmed or
  // the time is up, by default `close_timeout`. A second call only sets the time, if it gives one.
  void StartClose(std::uint64_t sequence, std::optional<Duration> timeout = std::nullopt);
  void CloseNow();
  Result<void> CloseOutcome();

  // Whether to destroy the connection now could lose a request of either side.
  bool NeedsOrderlyClose();

  // Sends and writes that may not have arrived, if the program has been told of no failure.
  std::optional<Error> UnreportedLoss();

  // How long requests that were sent may still take effect at the peer. kForever if unknown.
  Duration TimeUntilFenced();

  // Whether the peer's QP is known to take no more of our requests.
  enum class Peer { kMayStillReceive, kHasStopped };

  // Stops the QP, which then touches no memory. The first cause stands.
  void End(const Error& cause, Peer peer_state = Peer::kMayStillReceive);
  bool ended() const { return end_ != nullptr; }
  const Error& end() const { return end_->cause; }

  // The program is taken to know of a failure that this gives.
  Result<void> CheckOpen();

  // Before sleeping. `completions` is whether the program waits for one.
  void Arm(bool completions);
  WaitSet& wait_set(bool completions);

  // These fail only if the events cannot be looked for from this thread, which ends nothing.
  Result<void> HandleEvents();
  Result<void> HandleEventsAtTimes();  // For a caller that spins.

  // The group has polled the CQ. If it was woken for more than that, it sees to all else too.
  void AdvanceInGroup(bool woken);

 private:
  struct Ending {
    Error cause;
    Peer peer_state;
    Deadline since;
    bool reported = false;
  };

  struct Close {
    std::uint64_t sequence;
    std::uint64_t final_probe;  // That of a last round trip, for the peer's sake; or zero.
    Deadline final_probe_deadline;
    Deadline deadline;
  };

  // A verb may fail only because the connection has ended, and then the cause of that says more.
  Result<void> PreferEndCause(Result<void> result);

  Result<void> CheckTakesRequests();
  Result<void> CheckSeesCompletions(std::string_view call) const;
  bool WatchesCq(bool completions) const { return completions || work->sends_in_flight() > 0; }
  WaitSet& WaitSetWithoutCq();
  bool iwarp() const { return path->port.Has(Cap::kIwCm); }

  Result<void> CheckMayRead(std::span<const WorkRequest> requests) const;
  bool TakeFromCq();
  bool PollCq();
  void AfterPoll();
  void OnFailure(const WorkTracker::Failure& failure);
  Result<void> FetchEvents();
  void HandleQueuedEvents();
  void HandleTimers();
  void FollowHost();
  void EndIfFailed(const Result<void>& result);
  void OnPeerClosed();
  void ShutDown();

  bool sends_first_frame() const { return dial && iwarp() && work->queue_pair().cq_is_ours(); }
  void SendReadyToReceive();
  bool FirstFrameMayBeUnread() const;
  void RetryFirstFrame();
  void PollHold();
  void CheckKeepalive();

  bool PeerMayAwaitAnswer() const;
  void AdvanceClose();
  Error Unconfirmed() const;

  bool established_ = false;
  bool shut_down_ = false;
  bool qp_shared_ = false;
  bool hold_is_timed_ = false;
  Duration close_timeout_{};
  std::uint64_t announced_probe_ = 0;  // Sequence numbers of the latest visible probes.
  std::uint64_t announced_flush_ = 0;

  std::optional<Keepalive> keepalive_;
  std::optional<Deadline> first_frame_retry_;
  std::unique_ptr<Close> close_;
  std::unique_ptr<Ending> end_;
  TimePoint handled_at_;
  WaitSet wait_set_;  // Kept, so that a wait does not allocate.
};

}  // namespace portcap
