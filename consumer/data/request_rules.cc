#include "portcap/consumer/data/request_rules.h"

#include <fmt/core.h>

#include "portcap/capabilities/drivers.h"

namespace portcap {
namespace {

constexpr std::uint32_t kMaxMessage = 1U << 31;  // InfiniBand's limit.
constexpr std::size_t kAtomicSize = sizeof(std::uint64_t);

Error BadRequest(std::string cause, std::string remedy) {
  return {ErrorCode::kInvalidArgument, std::move(cause), std::move(remedy)};
}

// It stops short of overflow, far beyond any message.
std::size_t TotalSize(std::span<const Slice> slices) {
  std::size_t total = 0;
  for (const Slice& slice : slices) total += std::min(slice.size(), SIZE_MAX - total);
  return total;
}

}  // namespace

RequestRules::RequestRules(const QueuePair& queue_pair, const Port& port)
    : domain_(*queue_pair.domain()),
      limits_(queue_pair.limits()),
      port_name_(port.Name()),
      port_number_(static_cast<std::uint8_t>(port.number)),
      ib_transport_(port.Has(Cap::kIbCm)) {
  if (TraitsOf(port.device).understates_max_message) max_message_ = kMaxMessage;
}

Result<void> RequestRules::CheckReceive(std::span<const Slice> into) {
  if (into.size() > 1) PORTCAP_TRY(CheckSliceCount(into.size(), false));
  // Room beyond the port's longest message does no harm.
  const std::size_t room = TotalSize(into);
  return room > kMaxMessage ? CheckLength(room) : Result<void>();
}

Result<void> RequestRules::CheckAll(const WorkRequest& request) {
  const std::array given{request.local.size() > 0, !request.slices.empty(),
                         !request.inline_data.empty()};
  if (std::ranges::count(given, true) > 1) {
    return BadRequest("a request has more than one of `local`, `slices` and `inline_data`",
                      "give only one");
  }
  if (request.opcode >= Opcode::kRead && (request.immediate || !request.inline_data.empty())) {
    return BadRequest("only a send or a write can have immediate or inline data", "leave it out");
  }
  if (request.immediate && !ib_transport_) {
    return LacksIbTransport("immediate data", "put the number in a message");
  }
  if (request.opcode > Opcode::kRead) return CheckAtomic(request);
  if (!request.inline_data.empty()) return CheckInline(request);
  PORTCAP_TRY(CheckSliceCount(request.slices.size(), request.opcode == Opcode::kRead));
  return CheckLength(request.local.size() + TotalSize(request.slices));
}

// iWARP has both only as an extension, and no handshake says whether the peer has that.
Error RequestRules::LacksIbTransport(std::string_view feature, std::string remedy) const {
  return {ErrorCode::kUnsupported,
          fmt::format("{} has no {}, since it lacks the flag {}", port_name_, feature,
                      NameOf(Cap::kIbCm)),
          std::move(remedy)};
}

Result<void> RequestRules::CheckAtomic(const WorkRequest& request) const {
  constexpr char kRemedy[] = "use a Session, whose atomics work on every port";
  if (!ib_transport_) return LacksIbTransport("atomics", kRemedy);
  if (domain_.attributes().atomic_cap == IBV_ATOMIC_NONE) {
    return Error{ErrorCode::kUnsupported,
                 fmt::format("the device of {} has no atomics", port_name_), kRemedy};
  }
  if (request.local.size() == kAtomicSize && request.remote.address % kAtomicSize == 0) return {};
  return BadRequest(fmt::format("an atomic has {} bytes in `local`, and the remote address {:#x}",
                                request.local.size(), request.remote.address),
                    "give 8 bytes, and an address that is a multiple of 8");
}

Result<void> RequestRules::CheckInline(const WorkRequest& request) const {
  if (std::ssize(request.inline_data) <= limits_.max_inline_data) return {};
  return BadRequest(
      fmt::format("{} bytes of inline data are too many: this connection on {} takes {}",
                  request.inline_data.size(), port_name_, limits_.max_inline_data),
      "raise `max_inline_data` in the options, or send from a Buffer");
}

Result<void> RequestRules::CheckSliceCount(std::size_t count, bool for_read) const {
  if (count <= 1) return {};
  if (std::cmp_greater(count, limits_.max_slices)) {
    return BadRequest(fmt::format("{} slices are too many: this connection on {} takes {}", count,
                                  port_name_, limits_.max_slices),
                      "raise `max_slices` in the options, or post several requests");
  }
  if (!for_read) return {};
  if (!ib_transport_) return LacksIbTransport("READ into several slices", "post a read for each");
  const int most = domain_.attributes().max_sge_rd;
  if (std::cmp_less_equal(count, most)) return {};
  return Error{ErrorCode::kUnsupported,
               fmt::format("{} reads into at most {} slices, and not {}", port_name_, most, count),
               "post several reads"};
}

Result<void> RequestRules::CheckLength(std::size_t length) {
  if (length <= kAnyPortCarries) return {};
  if (!max_message_) {
    ibv_port_attr port{};
    const bool known = domain_.verbs().query_port(domain_.pd()->context, port_number_, &port) == 0;
    max_message_ =
        known && port.max_msg_sz > 0 ? std::min(port.max_msg_sz, kMaxMessage) : kMaxMessage;
  }
  if (length <= *max_message_) return {};
  return BadRequest(fmt::format("a request of {} bytes is too long for the port", length),
                    fmt::format("split it into parts of at most {}", *max_message_));
}

}  // namespace portcap
