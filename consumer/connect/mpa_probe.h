#pragma once

#include <optional>

#include "portcap/addr/address.h"
#include "portcap/base/thread/async_call.h"

namespace portcap {

// Asks a peer over plain TCP whether it speaks iWARP, for a driver that crashes the kernel on any
// other answer. Connections that start together share one. Thread-safe.
class MpaProbe {
 public:
  static constexpr Duration kLifetime = std::chrono::seconds(1);

  static Result<MpaProbe> Start(const Endpoint& peer, const std::optional<Address>& source,
                                ThreadPool& thread_pool, Duration linger);

  bool done() const { return call_.done(); }
  std::shared_ptr<const Latch> done_latch() const { return call_.done_latch(); }

  // Once it is done: succeeds if a request can be sent safely.
  Result<void> verdict() const;

  // Whether a connection that starts now can go by it.
  bool is_current() const;

 private:
  enum class Peer { kIwarp, kAbsent };

  static Result<Peer> Ask(const Endpoint& peer, const std::optional<Address>& source);

  explicit MpaProbe(AsyncCall<Result<Peer>> call) : call_(std::move(call)) {}

  AsyncCall<Result<Peer>> call_;
  Deadline expiry_{kLifetime};
};

}  // namespace portcap
