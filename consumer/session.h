#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "portcap/consumer/connection.h"
#include "portcap/consumer/host_watch.h"
#include "portcap/consumer/transfers.h"

namespace portcap {

struct Dial;

// What a handshake fills in. Each member outlives those below it.
struct SessionParts {
  Environment environment;
  HostWatch watch;
  Mailbox mailbox;
  SharedPath path;
  Endpoint peer;
  std::shared_ptr<const Dial> dial;  // Null on the side that accepts.
  ReadDepths read_depths;
  Bytes private_data;  // The peer's.
  std::optional<Transfers> transfers;
  std::optional<Bytes> own_private_data;  // From `prepare`, until it is sent.
};

// The state of a Connection: it turns completions, CM events and changes of the host into one
// stream of outcomes. It never blocks.
class Session : public SessionParts {
 public:
  explicit Session(SessionParts parts) : SessionParts(std::move(parts)) {}

  Result<void> Establish(Duration first_request_delay);
  bool established() const { return established_; }
  Result<void> CheckEstablished() const;

  Result<void> SetPrivateData(ByteView data);

  bool ended() const { return end_.has_value(); }
  Result<void> CheckOpen() const { return end_ ? Result<void>(*end_) : Result<void>(); }

  // Asks the CM to disconnect, once.
  Result<void> ShutDown();

  // Stops the QP, which then touches no memory. The first cause stands.
  void End(const Error& cause);

  Result<void> Post(ibv_wr_opcode opcode, Slice local, RemoteAddress remote, std::uint64_t tag);
  Result<void> Receive(Slice into, std::uint64_t tag);

  Result<void> StartProbe();
  bool ProbeIsOver();

  // Whether there is a completion, or the connection has ended. It makes no system call unless
  // something has gone wrong.
  bool HasOutcome();
  Result<ibv_wc, TransferError> TakeOutcome();

  // Takes the outcome only if it is a success, which then lasts until the next call. Otherwise
  // null.
  const ibv_wc* TakeSuccess() {
    return next_ < aside_.size() && aside_[next_].status == IBV_WC_SUCCESS ? &aside_[next_++]
                                                                           : nullptr;
  }

  // Before sleeping on an interest with completions.
  void Arm();
  Interest& interest(bool completions);

  // These fail only if the events cannot be looked for from this thread, which ends nothing.
  Result<void> HandleEvents();
  Result<void> HandleEventsAtTimes();  // For a caller that spins.

 private:
  // A verb may fail only because the connection has ended, and then the cause of that says more.
  template <typename Verb>
  Result<void> Blame(Verb verb);

  void HandleMail();
  void FollowHost();
  void EndIfFailed(const Result<void>& result);
  bool SetCompletionAside();
  void OnFailure(const ibv_wc& completion);
  void Release();
  void InvitePeer();

  bool established_ = false;
  bool shut_down_ = false;
  bool probing_ = false;
  std::optional<Error> end_;
  std::optional<Deadline> hold_;  // Of requests, on iWARP's accepting side.
  TimePoint handled_at_;
  Interest interest_;  // Kept, so that a wait does not allocate.

  // Taken from the CQ, and from `next_` on not yet by the caller.
  std::vector<ibv_wc> aside_;
  std::size_t next_ = 0;
};

}  // namespace portcap
