#include "portcap/fabric/real/burst_joiner.h"

#include <algorithm>
#include <bit>

namespace portcap::fabric::real {
namespace {

constexpr std::size_t kMaxJoined = 64 << 10;
constexpr std::size_t kSmallestMtu = 256;

}  // namespace

bool BurstJoiner::Add(const ib::PathRecord& path, ByteView bytes) {
  const std::optional<ib::Burst> packet = ib::Burst::Decode(bytes);
  if (!packet) return false;
  if (!packets_.empty() && (path != path_ || !Continues(*packet))) Flush();
  if (packets_.empty()) {
    path_ = path;
    first_ = bytes;
  }
  packets_.push_back(*packet);
  return true;
}

bool BurstJoiner::Continues(const ib::Burst& next) const {
  const ib::Headers& a = packets_.back().headers;
  const ib::Headers& b = next.headers;
  const std::size_t mtu = packets_.front().payload.size();
  const bool sized = mtu >= kSmallestMtu && std::has_single_bit(mtu) && !next.payload.empty() &&
                     (b.last ? next.payload.size() <= mtu : next.payload.size() == mtu) &&
                     (packets_.size() + 1) * mtu <= kMaxJoined;
  const auto message = [](const ib::Headers& h) {
    return std::tie(h.service, h.operation, h.migrated, h.congestion, h.pkey, h.destination_qp,
                    h.xrc_srq);
  };
  return sized && !a.last && !a.ack_request && !a.solicited && !b.first &&
         message(a) == message(b) && ib::PsnDistance(a.psn, b.psn) == 1;
}

void BurstJoiner::Flush() {
  if (packets_.empty()) return;
  Packet burst{.path = path_};
  if (packets_.size() == 1) {
    burst.content = allocate_(first_.size());
    std::copy_n(first_.data(), first_.size(), burst.content.data());
  } else {
    const ib::Headers& first = packets_.front().headers;
    ib::Headers headers = packets_.back().headers;
    headers.first = first.first;
    headers.psn = first.psn;
    headers.address = first.address;
    headers.rkey = first.rkey;
    headers.length = first.length;
    if (!headers.last)
      std::tie(headers.syndrome, headers.msn) = std::tie(first.syndrome, first.msn);
    burst.segment_size = static_cast<std::uint32_t>(packets_.front().payload.size());
    const std::size_t size =
        ((packets_.size() - 1) * burst.segment_size) + packets_.back().payload.size();
    burst.content = allocate_(ib::SizeOf(headers, size));
    std::byte* out = ib::Encode(headers, size, burst.content).data();
    for (const ib::Burst& each : packets_) {
      out = std::copy_n(each.payload.data(), each.payload.size(), out);
    }
  }
  packets_.clear();
  sink_(burst);
}

}  // namespace portcap::fabric::real
