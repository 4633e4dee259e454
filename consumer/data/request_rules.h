#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "portcap/consumer/data/queue_pair.h"
#include "portcap/consumer/work_request.h"

namespace portcap {

// What one connection's port and QP cannot do. A device would give a bare errno for it, or end the
// connection.
class RequestRules {
 public:
  RequestRules(const QueuePair& queue_pair, const Port& port);

  Result<void> Check(const WorkRequest& request) {
    const bool plain = request.opcode <= Opcode::kRead && !request.immediate &&
                       request.slices.empty() && request.inline_data.empty();
    if (plain && request.local.size() <= kAnyPortCarries) return {};
    return CheckAll(request);
  }

  Result<void> CheckReceive(std::span<const Slice> into);

 private:
  static constexpr std::uint32_t kAnyPortCarries = 1U << 20;

  Result<void> CheckAll(const WorkRequest& request);
  Result<void> CheckAtomic(const WorkRequest& request) const;
  Result<void> CheckInline(const WorkRequest& request) const;
  Result<void> CheckSliceCount(std::size_t count, bool for_read) const;
  Result<void> CheckLength(std::size_t length);
  Error LacksIbTransport(std::string_view feature, std::string remedy) const;

  const Domain& domain_;
  const RequestLimits limits_;
  const std::string port_name_;
  const std::uint8_t port_number_;
  const bool ib_transport_;
  std::optional<std::uint32_t> max_message_;  // Asked of the port when a long request needs it.
};

}  // namespace portcap
