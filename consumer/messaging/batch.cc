#include "portcap/consumer/messaging/batch.h"

#include <fmt/core.h>

namespace portcap::messaging {

Error Explain(Refusal refusal, const Operation& operation) {
  const auto failed = [](std::string cause, std::string remedy) {
    return Error{ErrorCode::kTransferFailed, std::move(cause), std::move(remedy)};
  };
  const bool atomic = operation.opcode > Opcode::kRead;
  switch (refusal) {
    case Refusal::kNoAccess:
      return failed(fmt::format("the peer's region does not allow {}",
                                atomic                              ? "atomics"
                                : operation.opcode == Opcode::kRead ? "reads"
                                                                    : "writes"),
                    "have the peer expose it with an Access that does");
    case Refusal::kOutOfBounds:
      return failed(fmt::format("{} bytes at offset {} are not {}within the peer's region",
                                operation.local.size(), operation.offset, atomic ? "aligned " : ""),
                    "use the Region as the peer gave it, and for atomics an aligned number");
    case Refusal::kCannotRegister:
    case Refusal::kCopyInstead:
      return failed("the region's owner cannot register its memory, and it cannot be copied",
                    "check that each of the owner's devices takes that memory, and both sides' "
                    "limits on locked memory (ulimit -l)");
    default:
      return failed(
          "the peer has no such region in this session: it may have been revoked",
          "have the peer expose the memory, and keep its buffer, until this side is done");
  }
}

}  // namespace portcap::messaging
