#include "portcap/consumer/messaging/region_table.h"

#include <fmt/core.h>

#include <atomic>

namespace portcap::messaging {

// From a random start, so that a region of another session is unknown here.
RegionTable::RegionTable() : next_id_(SessionKey::Random().id) {}

Result<Region> RegionTable::Add(Slice memory, Access access, bool is_message) {
  if (access == Access::kNone || memory.size() == 0) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "an empty slice, or Access::kNone, allows the peer nothing",
                 .remedy = "expose at least one byte, with an Access such as kRead"};
  }
  if (entries_.size() >= kMaxRegions) {
    return Error{.code = ErrorCode::kUnavailable,
                 .cause = fmt::format("the session has {} regions already", kMaxRegions),
                 .remedy = "revoke some, or expose fewer and larger ones"};
  }
  const HeldSlice held = PORTCAP_TRY(HeldSlice::Of(memory, WritableFlags(access) & kRemoteFlags));
  entries_.emplace(next_id_, Entry{held, access, is_message ? held.Retain() : nullptr});
  return Region{next_id_++, memory.size()};
}

const RegionTable::Entry* RegionTable::Find(std::uint64_t id) const {
  const auto found = entries_.find(id);
  return found != entries_.end() && found->second.memory.is_alive() ? &found->second : nullptr;
}

std::vector<std::uint64_t> RegionTable::FindDead() {
  std::vector<std::uint64_t> dead;
  if (entries_.size() < look_at_) return dead;
  for (const auto& [id, entry] : entries_) {
    if (!entry.memory.is_alive()) dead.push_back(id);
  }
  look_at_ = std::min(2 * (entries_.size() - dead.size()) + 1, kMaxRegions);
  return dead;
}

Result<std::optional<AtomicAnswer>> RegionTable::Answer(const AtomicRequest& request) {
  if (request.sequence < last_answer_.sequence) return std::nullopt;
  if (request.sequence - last_answer_.sequence > 1) return Violation("skipped an atomic");
  if (request.sequence > last_answer_.sequence) last_answer_ = CarryOut(request);
  return last_answer_;
}

AtomicAnswer RegionTable::CarryOut(const AtomicRequest& request) const {
  using Number = std::atomic_ref<std::uint64_t>;
  AtomicAnswer answer{request.sequence, Refusal::kUnknownRegion};
  const Entry* entry = Find(request.region);
  if (entry == nullptr) return answer;
  if (entry->access != Access::kAtomic || !entry->memory.has_bytes()) {
    return {request.sequence, Refusal::kNoAccess};
  }
  entry->memory.WithBytes([&](std::span<std::byte> bytes) {
    answer.refusal = Refusal::kOutOfBounds;
    if (request.offset > bytes.size() || bytes.size() - request.offset < sizeof(std::uint64_t))
      return;
    std::byte* place = &bytes[request.offset];
    if (reinterpret_cast<std::uintptr_t>(place) % Number::required_alignment != 0) return;
    const Number number(*reinterpret_cast<std::uint64_t*>(place));
    answer = {request.sequence, Refusal::kNone, request.expected};
    if (request.swaps) {
      number.compare_exchange_strong(answer.before, request.operand);
    } else {
      answer.before = number.fetch_add(request.operand);
    }
  });
  return answer;
}

}  // namespace portcap::messaging
