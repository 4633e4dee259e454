#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "portcap/base/bytes.h"
#include "portcap/base/result.h"
#include "portcap/provider/domain.h"

namespace portcap {

// What the peer may do to a buffer.
enum class Access { kNone, kRead, kWrite, kReadWrite };

// A place in the peer's memory.
struct RemoteAddress {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
};

// Registered memory, zeroed at first. It may outlive its queue pair.
class Buffer {
 public:
  std::span<std::byte> bytes() const { return state_->memory; }

  // For the peer's reads and writes.
  RemoteAddress remote() const;

  // The part that a request uses: all of it, or the first `length` bytes.
  ibv_sge Slice() const { return Slice(bytes().size()); }
  ibv_sge Slice(std::size_t length) const;

 private:
  friend class QueuePair;

  struct State {
    std::shared_ptr<const Domain> domain;
    Bytes memory;
    Owned<ibv_mr> region{nullptr, nullptr};
  };
  explicit Buffer(std::unique_ptr<State> state) : state_(std::move(state)) {}

  std::unique_ptr<State> state_;
};

// A reliable-connection QP with its own completion queue. Every request is signalled, and its
// completion carries `tag` as wr_id. Not thread-safe.
class QueuePair {
 public:
  // Room for `depth` receives, and as many other requests.
  static Result<std::unique_ptr<QueuePair>> Create(const Provider& provider, const Port& port,
                                                   int depth);

  ibv_qp* get() const { return qp_.get(); }

  Result<Buffer> Allocate(std::size_t size, Access access = Access::kNone) const;

  // A buffer for PostRead to fill. iWARP delivers the data as a remote write.
  Result<Buffer> AllocateReadSink(std::size_t size) const;

  Result<void> PostReceive(ibv_sge into, std::uint64_t tag = 0);
  Result<void> PostSend(ibv_sge from, std::uint64_t tag = 0);
  Result<void> PostWrite(ibv_sge from, RemoteAddress to, std::uint64_t tag = 0);
  Result<void> PostRead(ibv_sge into, RemoteAddress from, std::uint64_t tag = 0);

 private:
  friend class Connection;
  friend class Handshake;

  QueuePair() = default;

  Result<void> Post(ibv_wr_opcode opcode, ibv_sge local, RemoteAddress remote, std::uint64_t tag);
  Result<void> Modify(ibv_qp_attr attributes, int mask);

  // A completion; or nothing, and then event_fd() becomes readable at the next one.
  Result<std::optional<ibv_wc>> PollOrArm();
  int event_fd() const { return events_->fd; }
  Result<void> ConsumeEvent();

  std::shared_ptr<const Domain> domain_;
  bool sinks_need_remote_write_ = false;
  Owned<ibv_comp_channel> events_{nullptr, nullptr};
  Owned<ibv_cq> cq_{nullptr, nullptr};
  Owned<ibv_qp> qp_{nullptr, nullptr};
};

}  // namespace portcap
