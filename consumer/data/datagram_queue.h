#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "portcap/consumer/data/queue_pair.h"
#include "portcap/consumer/datagram.h"

namespace portcap {

// A UD QP that is ready to use, with memory of its own for what it sends and receives.
class DatagramQueue {
 public:
  // `initial` is what the CM gives for IBV_QPS_INIT.
  static Result<DatagramQueue> Create(const Environment& environment, const Port& port, int depth,
                                      const ibv_qp_attr& initial);

  QueuePair& queue_pair() { return *queue_pair_; }
  std::size_t largest_message() const { return slot_size_ - sizeof(ibv_grh); }

  Result<Destination> MakeDestination(ibv_ah_attr address, std::uint32_t qp_number,
                                      std::uint32_t qkey) const;
  Result<Destination> SenderOf(const Datagram& datagram, const Port& port) const;

  // False if there is no room for it yet.
  Result<bool> Send(ByteView message, const Destination& to);
  Result<std::optional<Datagram>> Receive();

 private:
  DatagramQueue() = default;

  // The first `depth_` slots receive, and the rest send. A request's tag is its slot.
  std::span<std::byte> Slot(std::uint64_t slot);
  ibv_sge EntryOf(std::span<std::byte> memory) const;
  Result<void> PostReceive(std::uint64_t slot);
  Result<void> Reap();

  std::size_t depth_ = 0;
  std::size_t slot_size_ = 0;
  std::uint32_t qkey_ = 0;
  std::shared_ptr<const Domain> domain_;
  std::shared_ptr<std::byte> memory_;
  Owned<ibv_mr> region_{nullptr, nullptr};
  std::deque<Destination>
      sending_;  // Oldest first. The device reads each until its send completes.
  std::uint64_t sent_ = 0;
  std::deque<ibv_wc> arrived_;
  std::optional<QueuePair> queue_pair_;  // Last, so that the QP goes before what it uses.
};

}  // namespace portcap
