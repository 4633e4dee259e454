#pragma once

#include <memory>

#include "portcap/base/bytes.h"
#include "portcap/base/clock.h"
#include "portcap/consumer/data/queue_pair.h"
#include "portcap/tools/commands/ping/plan.h"

namespace portcap::ping {

inline constexpr std::uint32_t kMax24Bit = 0xffffff;

// What the peer needs to know of a queue pair, beyond its End.
struct QpDetails {
  std::uint32_t number = 0;
  std::uint32_t psn = 0;
  std::uint64_t inbox = 0;
  std::uint32_t inbox_key = 0;
  std::uint64_t outbox = 0;
  std::uint32_t outbox_key = 0;
};

// A reliable queue pair that is wired without rdma_cm, with its memory. One operation is in flight
// at a time. Not thread-safe.
class WiredQp {
 public:
  // Leaves it in INIT. `incoming` is the size of the peer's messages.
  static Result<std::unique_ptr<WiredQp>, Failure> Create(const Provider& provider,
                                                          const Port& port, const End& own,
                                                          std::uint32_t incoming);

  QpDetails details() const;

  // Moves it to RTS.
  Result<void, Failure> Connect(Addressing addressing, const End& peer, const QpDetails& details);

  std::span<std::byte> outbox() { return outbox_; }
  ByteView written() const {
    return ByteView(inbox_).first(inbox_.size() / 2);
  }  // And what is read.
  ByteView received() const { return ByteView(inbox_).last(inbox_.size() / 2); }

  // Does the WRITE, SEND or READ that `step` names, and returns the time to its completion.
  Result<Duration, Failure> Transfer(Step step, std::uint32_t size, Duration timeout);

  Result<void, Failure> PostReceive();
  Result<std::uint32_t, Failure> AwaitReceive(Duration timeout);  // Returns the length.

 private:
  WiredQp(int port, End own) : port_(static_cast<std::uint8_t>(port)), own_(std::move(own)) {}

  Result<void> Allocate(const Provider& provider, const Port& port, std::uint32_t incoming);
  Result<void, Failure> Move(Step step, std::string_view state, ibv_qp_attr attributes, int mask);
  Result<ibv_wc> AwaitCompletion(Duration timeout);

  std::uint8_t port_;
  End own_;
  std::uint32_t psn_ = 0;
  QpDetails peer_;

  // Each goes before those that it uses.
  std::shared_ptr<const Domain> domain_;
  Bytes inbox_;
  Bytes outbox_;
  Owned<ibv_mr> inbox_region_{nullptr, nullptr};
  Owned<ibv_mr> outbox_region_{nullptr, nullptr};
  std::optional<QueuePair> queue_pair_;
};

}  // namespace portcap::ping
