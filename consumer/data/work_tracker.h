#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "portcap/consumer/connect/probe_byte.h"
#include "portcap/consumer/data/delivery.h"
#include "portcap/consumer/data/fifo.h"
#include "portcap/consumer/data/queue_pair.h"
#include "portcap/consumer/data/registration_cache.h"
#include "portcap/consumer/data/request_rules.h"
#include "portcap/consumer/data/send_hold.h"
#include "portcap/consumer/data/work_table.h"

namespace portcap {

// Posts one connection's requests, and reports each exactly once, even when the device is no longer
// there to flush it. With the caller's own CQ it only posts.
class WorkTracker {
 public:
  WorkTracker(QueuePair queue_pair, const Port& port, const ConnectionOptions& options);
  WorkTracker(const WorkTracker&) = delete;
  WorkTracker& operator=(const WorkTracker&) = delete;
  ~WorkTracker();

  QueuePair& queue_pair() { return queue_pair_; }
  const QueuePair& queue_pair() const { return queue_pair_; }
  RegistrationCache& registrations() { return registrations_; }
  const RegistrationCache& registrations() const { return registrations_; }
  const Delivery& delivery() const { return delivery_; }

  // Null once it is known to have been released. Until then, all but receives go there.
  const std::shared_ptr<SendHold>& hold() const { return hold_; }
  void ForgetHold() { hold_.reset(); }

  // Adds to the handshake's private data, if this device needs that.
  void OfferProbeByte(Bytes& private_data);

  // The handshake is over, and has settled how many READs may be in flight.
  void Start(int read_depth, std::optional<RemoteAddress> peer_probe_byte);
  bool can_probe() const { return queue_pair_.cq_is_ours() && (!iwarp_ || read_depth_ > 0); }

  // Whether a probe may end the connection if the peer is sending. A peer of siw that has offered
  // no probe byte is likely to be another program on siw.
  bool probe_is_risky() const { return needs_probe_byte_ && !peer_probe_byte_; }

  Result<void> Register(const Buffer& buffer, bool read_sink) {
    return registrations_.RegisterAhead(buffer, read_sink && sinks_need_remote_write_);
  }

  Result<void> Receive(std::span<const Slice> into, std::uint64_t tag);

  // All or none, apart from a device's refusal in mid-batch, which is a failure().
  Result<void> Post(std::span<const WorkRequest> requests);
  bool has_room_for(std::size_t requests) const {
    return requests <= static_cast<std::size_t>(depth_ - sends_owed_);
  }

  // False if the device refuses it.
  bool PostBind(ibv_send_wr request);

  // A probe is an empty request that the peer's device answers. This one's completion is the
  // program's. Gives its sequence number.
  Result<std::uint64_t> PostVisibleProbe(std::uint64_t tag);

  // Sees to it that the request of that number gets confirmed, by a probe if need be.
  void Confirm(std::uint64_t sequence);

  // An empty WRITE, which on iWARP has no answer.
  void PostEmptyWrite();

  // Posts the probe that is due, if few enough are in flight by now.
  void PostDueProbe() {
    if (delivery_.needs_probe()) PostProbeIfNeeded(std::min(kProbesAtPoll, read_depth_ + 1));
  }

  // Takes some completions from a CQ that is this connection's alone. False if there is none.
  bool Poll();

  // The same for one completion, while none is waiting. If it is a success for the program, it is
  // left in `into` and counts as taken, which saves copying it twice.
  enum class Polled { kNothing, kSuccess, kOther };
  Polled PollInto(ibv_wc& into);

  // For a CQ that is shared.
  void OnCompletion(ibv_wc& completion);
  void OnCqFailure(int os_error) { Fail({.os_error = os_error}); }

  // The first thing to go wrong. A completion has the program's tag.
  struct Failure {
    std::optional<ibv_wc> completion;
    bool of_probe = false;
    int os_error = 0;  // Without a completion: of polling the CQ, or of posting.
    bool of_batch = false;
  };
  const std::optional<Failure>& failure() const { return failure_; }

  bool has_completion() const { return !completed_.empty(); }
  bool has_success() const {
    return has_completion() && completed_.front().completion.status == IBV_WC_SUCCESS;
  }
  const ibv_wc& TakeCompletion() {
    const auto& [completion, is_tracked] = completed_.Pop();
    if (is_tracked) OnTaken(completion);
    return completion;
  }

  // The QP is about to stop. Nothing more is posted to it, not even what is held.
  void Stop();

  // Only for a QP that has been stopped: fails all that is still in flight.
  void SynthesizeFlush();

  // Those that no message has taken, whether they are in flight or have failed.
  std::uint64_t unused_receives() const { return receives_posted_ - receives_used_; }

  // iWARP does not say why a connection ended, so this notes whether a message could have found no
  // receive, with nothing since to show that the connection was alive.
  bool receives_ran_out() const { return receives_ran_out_; }
  void OnSignOfLife() { receives_ran_out_ = receives_ran_out_ && unused_receives() == 0; }

  // Those that the device will give a completion for, the library's own too.
  int sends_in_flight() const { return sends_in_flight_; }
  bool is_idle() const { return sends_in_flight_ == 0 && unsignaled_.empty() && !hold_; }
  bool has_untracked_outbound() const { return has_untracked_outbound_; }  // With an own CQ.
  bool has_posted_receive() const { return receives_posted_ > 0; }
  bool has_received() const { return messages_received_ > 0; }

  // Rises with each sign that the peer is alive.
  std::uint64_t signs_of_life() const;
  std::uint32_t largest_request() const { return largest_request_; }

 private:
  // How many probes may be in flight for one to be added. A stream of requests is not slowed by
  // more than two. The third covers the end of a burst, and the last is for a call that waits.
  static constexpr int kProbesAtPost = 2;
  static constexpr int kProbesAtPoll = 3;
  static_assert(kProbesAtPoll < QueuePair::kSpare);

  // A completion that has left the CQ, and that the program has yet to take.
  struct Completed {
    ibv_wc completion;
    bool is_tracked;  // Posted through the library, and so counted against the queue depth.
  };

  Result<void> AddSlice(const Slice& slice, RegistrationCache::Use use, Work& work);
  Result<void> Stage(const WorkRequest& request);
  Work& StageWork(ibv_send_wr& request, ibv_wr_opcode opcode, Work::Role role, std::uint64_t tag);
  void StageEmpty(ibv_wr_opcode opcode, Work::Role role, std::uint64_t tag);
  void AimAtNothing(ibv_send_wr& request);
  void Unstage(std::size_t kept);
  Result<void> Submit(std::size_t needed);
  Result<void> SubmitUntracked();
  Result<void> SubmitEmpty(ibv_wr_opcode opcode, Work::Role role, std::uint64_t tag);
  Result<void> RefuseForLackOfRoom();
  void SignalTail();
  ibv_wr_opcode probe_opcode() const { return iwarp_ ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE; }
  void PostProbeIfNeeded(int max_in_flight);
  void PostOwn(ibv_wr_opcode opcode, int max_in_flight);
  bool Track(ibv_wc& completion);
  bool Retire(Work& work, ibv_wc& completion);
  void RetireUnsignaledBefore(std::uint64_t sequence);
  void OnTaken(const ibv_wc& completion) {
    --((completion.opcode & IBV_WC_RECV) != 0 ? receives_owed_ : sends_owed_);
  }
  void OnForeign(const ibv_wc& completion);
  void Fail(const Failure& failure);

  const int depth_;
  const int signal_interval_;
  const bool iwarp_;
  const bool sinks_need_remote_write_;
  const bool needs_probe_byte_;
  const bool misreports_close_;
  const bool wants_each_confirmed_;
  bool confirms_each_ = false;
  bool started_ = false;
  bool stopped_ = false;
  bool has_untracked_outbound_ = false;
  bool receives_ran_out_ = false;
  int read_depth_ = 0;
  RequestRules rules_;

  std::unique_ptr<ProbeByte> probe_byte_;
  std::optional<RemoteAddress> peer_probe_byte_;  // Only with the above, to read it into.

  RegistrationCache registrations_;
  WorkTable in_flight_;
  Delivery delivery_;
  SendChain chain_;
  Fifo<std::uint64_t> unsignaled_;  // Their ids, in order. Some may have failed and gone.
  int unsignaled_run_ = 0;          // How many of those no signaled request follows.
  int staged_run_ = 0;              // The same, with the chain that is being made up.
  Fifo<Completed> completed_;
  std::optional<Failure> failure_;

  // A request counts against the depth until the program has taken its completion.
  int receives_owed_ = 0;
  int sends_owed_ = 0;

  int sends_in_flight_ = 0;
  int own_in_flight_ = 0;
  std::uint64_t receives_posted_ = 0;
  std::uint64_t receives_used_ = 0;
  std::uint64_t messages_received_ = 0;  // Also into those posted to the ibv_qp or an SRQ.
  std::uint64_t bytes_departed_ = 0;
  std::uint32_t largest_request_ = 0;

  std::shared_ptr<SendHold> hold_;
  QueuePair queue_pair_;  // Last, so that the QP goes before the memory that it uses.
};

}  // namespace portcap
