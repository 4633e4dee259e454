#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "portcap/consumer/buffer.h"
#include "portcap/consumer/queues.h"

namespace portcap {

// The requests of one connection. It remembers those in flight, so that each can be reported even
// when the device is no longer there to flush it.
class Transfers {
 public:
  Transfers(Queues queues, const Port& port, int depth);

  Queues& queues() { return queues_; }

  Result<void> Register(Slice memory, bool read_sink) const;
  Result<RemoteAddress> Expose(Slice memory) const { return memory.Remote(queues_.domain()); }
  Result<void> Receive(Slice into, std::uint64_t tag);
  Result<void> Post(ibv_wr_opcode opcode, Slice local, RemoteAddress remote, std::uint64_t tag);

  // An empty request of the library's own.
  Result<void> PostOwn(ibv_wr_opcode opcode);
  bool IsOwn(const ibv_wc& completion) const { return completion.wr_id == own_tag(); }
  bool own_in_flight() const { return own_in_flight_ > 0; }

  // From the start until this, all but receives are kept back.
  Result<void> Release();
  bool has_sent() const { return has_sent_; }

  // As ibv_poll_cq.
  int Poll(ibv_wc& completion);

  // Makes up the flush of one request in flight. Only for a QP that has been stopped: from then on
  // Poll gives nothing, so that no request is reported twice.
  std::optional<ibv_wc> WriteOff();

 private:
  // The tags of one queue, which completes in order. Only the first allocates.
  class Tags {
   public:
    explicit Tags(int depth) : depth_(static_cast<std::size_t>(depth)) {}

    bool full() const { return count_ == depth_; }
    void Push(std::uint64_t tag);
    std::optional<std::uint64_t> Pop();
    bool PopIf(std::uint64_t tag) { return count_ > 0 && ring_[first_] == tag && Pop(); }

   private:
    std::size_t Wrap(std::size_t place) const { return place < depth_ ? place : place - depth_; }

    std::size_t depth_;
    std::vector<std::uint64_t> ring_;
    std::size_t first_ = 0;
    std::size_t count_ = 0;
  };

  struct Request {
    ibv_wr_opcode opcode;
    ibv_sge local;
    RemoteAddress remote;
    std::uint64_t tag;
  };

  // An address inside the QP, which no object of the caller's has.
  std::uint64_t own_tag() const { return reinterpret_cast<std::uintptr_t>(queues_.qp()) + 1; }

  // Gives what ibv_post_send does.
  int Submit(const Request& request);

  Queues queues_;
  int read_sink_access_;
  bool names_empty_sinks_;  // iWARP wants an entry for a receive or a read, even an empty one.
  Tags receives_;
  Tags sends_;
  std::vector<Request> held_;
  int own_in_flight_ = 0;
  bool holding_ = true;
  bool has_sent_ = false;
  bool written_off_ = false;
};

// From what ibv_post_send or ibv_post_recv returned.
Result<void> Posted(int os_error);

}  // namespace portcap
