#pragma once

#include <cstdint>
#include <optional>

#include "portcap/fabric/transport/qp_context.h"
#include "portcap/wire/ib/transport.h"

namespace portcap::fabric::transport {

enum class RequestFault {
  kNone,
  kNoReceive,
  kInvalid,
  kDenied,
  kBadFetch,  // A misaligned atomic, or more READs and atomics than the QP has resources for.
  // These are the fault of the receive that is held, or of what it was to invalidate.
  kTooLong,
  kUnwritable,
  kCannotInvalidate,
};

// The status with which the held receive completes. Empty for the other faults.
std::optional<ibv_wc_status> ReceiveStatusOf(RequestFault fault);

// Carries out the SENDs and WRITEs of a connection, whose packets it is given in order.
class Executor {
 public:
  explicit Executor(QpContext& qp) : qp_(qp) {}

  // After a fault it is as it was, so a burst can be tried again packet by packet.
  RequestFault Execute(const ib::Burst& request);

  bool in_message() const { return message_.has_value(); }
  // A receive that the message held stays held, for the next.
  void AbandonMessage() { message_.reset(); }

 private:
  struct Message {
    ib::Operation operation;
    std::uint32_t srq = 0;
    ibv_sge target{};  // Of a WRITE.
    std::uint64_t placed = 0;
  };

  RequestFault PlaceSend(const Message& message, const ib::Burst& request);
  RequestFault PlaceWrite(const Message& message, const ib::Burst& request);

  QpContext& qp_;
  std::optional<Message> message_;
};

}  // namespace portcap::fabric::transport
