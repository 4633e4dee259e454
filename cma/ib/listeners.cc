#include "portcap/cma/ib/listeners.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

namespace portcap::ib {
namespace {

// The specification leaves the IDs with 2 in their top byte for each host to hand out.
constexpr Services kLocallyAssigned{.id = 2ULL << 56, .mask = 0xffULL << 56};

Error Taken(std::string cause) {
  return {ErrorCode::kAddressInUse, std::move(cause),
          "listen on another service ID, or end the other listener", EBUSY};
}

}  // namespace

Result<Services> Listeners::Add(Services wanted, RequestHandler heard) {
  if (wanted.id == 0 && wanted.mask == Id::kFullMask) wanted = PORTCAP_TRY(FindFree());
  wanted.id &= wanted.mask;
  if (Overlaps(wanted)) {
    return Taken(fmt::format("another listener hears service ID {:#x} under mask {:#x}", wanted.id,
                             wanted.mask));
  }
  by_mask_[wanted.mask][wanted.id] = std::make_shared<RequestHandler>(std::move(heard));
  return wanted;
}

void Listeners::Remove(Services services) {
  ById& by_id = by_mask_[services.mask];
  const auto removed = by_id.extract(services.id);  // Freed last: it may own other listeners.
  if (by_id.empty()) by_mask_.erase(services.mask);
}

std::shared_ptr<RequestHandler> Listeners::Find(std::uint64_t service_id) const {
  for (const auto& [mask, by_id] : by_mask_) {
    const auto found = by_id.find(service_id & mask);
    if (found != by_id.end()) return found->second;
  }
  return nullptr;
}

bool Listeners::Overlaps(Services services) const {
  return std::ranges::any_of(by_mask_, [&](const auto& group) {
    const std::uint64_t common = group.first & services.mask;
    if (common == group.first) return group.second.contains(services.id & common);
    return std::ranges::any_of(group.second, [&](const auto& listener) {
      return (listener.first & common) == (services.id & common);
    });
  });
}

Result<Services> Listeners::FindFree() {
  // Counting by one could spend ages under a single mask. A long odd stride varies every bit.
  constexpr std::uint64_t kStride = 0x9e37'79b9'7f4a'7c15;
  constexpr int kTries = 256;
  for (int i = 0; i < kTries; ++i) {
    last_offered_ += kStride;
    const Services offer{.id = kLocallyAssigned.id | (last_offered_ & ~kLocallyAssigned.mask)};
    if (!Overlaps(offer)) return offer;
  }
  return Taken("other listeners' masks cover the service IDs that can be assigned");
}

}  // namespace portcap::ib
