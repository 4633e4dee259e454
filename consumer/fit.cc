#include "portcap/consumer/fit.h"

#include <fmt/core.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <utility>

namespace portcap {

ReadDepths ReadDepths::AtMost(ReadDepths ceiling) const {
  return {std::clamp(outgoing, 0, std::max(ceiling.outgoing, 0)),
          std::clamp(incoming, 0, std::max(ceiling.incoming, 0))};
}

ReadDepths FitReadDepths(const Port& port, ReadDepths wanted) {
  constexpr int kMaxDepth = 255;  // The handshake's fields are one byte.
  const ReadDepths depths = wanted.AtMost({kMaxDepth, kMaxDepth});
  const auto& limits = port.device.read_depth;
  return limits ? depths.AtMost({limits->outgoing, limits->incoming}) : depths;
}

Result<void> CheckPrivateData(const Port& port, Family family, HandshakeMessage message,
                              std::size_t size) {
  const PrivateDataLimits limits = PrivateDataLimitsOf(port).value_or(PrivateDataLimits{});
  const int request = family == Family::kIb ? limits.connect_af_ib : limits.connect;
  const auto [limit, name] = message == HandshakeMessage::kRequest ? std::pair(request, "a request")
                             : message == HandshakeMessage::kAccept
                                 ? std::pair(limits.accept, "an accept")
                                 : std::pair(limits.reject, "a reject");
  if (std::cmp_less_equal(size, limit)) return {};
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = fmt::format("{} bytes of private data given, but {} on {} carries {}", size,
                                    name, port.Name(), limit),
               .remedy = "send the rest as the first message"};
}

int ReadSinkAccess(const Port& port) {
  return IBV_ACCESS_LOCAL_WRITE | (port.Has(Cap::kReadInv) ? IBV_ACCESS_REMOTE_WRITE : 0);
}

}  // namespace portcap
