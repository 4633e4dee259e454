#include "portcap/cma/port_numbers.h"

#include <algorithm>
#include <cerrno>

#include "portcap/base/errno_error.h"

namespace portcap::cma {
namespace {

constexpr std::uint16_t kFirstUnprivileged = 1024;

// An AF_IB address names its port space in the masked bits of its service ID, and an id of the IB
// space may take those of TCP and UDP too. Completes the address to match.
Result<PortSpace> ChooseSpace(Addressing& holder) {
  if (!holder.source.Is(Family::kIb)) return holder.space;
  const auto [id, mask] = holder.source.service();
  for (const PortSpace space : {PortSpace::kIb, PortSpace::kTcp, PortSpace::kUdp}) {
    const bool allowed = holder.space == space || holder.space == PortSpace::kIb;
    if (!allowed || ((id ^ PrefixOf(space)) & mask & kPrefixMask) != 0) continue;
    holder.source.SetService({PrefixOf(space) | holder.source.port(), mask | kPrefixMask});
    return space;
  }
  return ErrnoError(EPROTONOSUPPORT, "the service ID is not in the id's port space");
}

bool SurelyDiffer(const SocketAddress& a, const SocketAddress& b) {
  return !a.IsUnspecific() && !b.IsUnspecific() && !a.SameHostAs(b);
}

// Whether no packet could be meant for both, were they to have one port number.
bool Distinct(const Addressing& a, const Addressing& b) {
  const std::uint16_t a_port = a.destination.port();
  const std::uint16_t b_port = b.destination.port();
  return (a_port != 0 && b_port != 0 && a_port != b_port) || SurelyDiffer(a.source, b.source) ||
         SurelyDiffer(a.destination, b.destination);
}

}  // namespace

PortNumbers::PortNumbers(std::uint16_t first_ephemeral, std::uint16_t last_ephemeral,
                         std::uint64_t seed)
    : first_ephemeral_(first_ephemeral), last_ephemeral_(last_ephemeral), random_(seed) {}

Result<std::unique_ptr<PortNumbers::Lease>> PortNumbers::Take(Addressing& holder, bool privileged) {
  Number number{PORTCAP_TRY(ChooseSpace(holder)), holder.source.port()};
  if (number.second == 0) {
    number.second = PORTCAP_TRY(PickEphemeral(number.first, holder));
  } else if (number.second < kFirstUnprivileged && !privileged) {
    return ErrnoError(EACCES, "only a privileged process may bind that port number");
  } else {
    PORTCAP_TRY(CheckFree(number, holder, holder.reuse_address));
  }
  holder.source.SetPort(number.second);
  // The newest goes first, since the first conflict decides the errno.
  const auto entry = holders_.emplace_hint(holders_.lower_bound(number), number, &holder);
  return std::make_unique<Lease>(*this, entry);
}

Result<void> PortNumbers::CheckFree(Number number, const Addressing& holder,
                                    bool reuse_address) const {
  for (auto [entry, end] = holders_.equal_range(number); entry != end; ++entry) {
    const Addressing& other = *entry->second;
    const bool apart =
        holder.one_family && other.one_family && holder.source.family() != other.source.family();
    if (&other == &holder || apart || (reuse_address && other.reuse_address)) continue;
    if (holder.source.IsUnspecific() || other.source.IsUnspecific()) {
      return ErrnoError(EADDRNOTAVAIL, "another id has that port number, and one is a wildcard");
    }
    if (holder.source.SameHostAs(other.source)) {
      return ErrnoError(EADDRINUSE, "another id has that address and port number");
    }
  }
  return {};
}

Result<std::uint16_t> PortNumbers::PickEphemeral(PortSpace space, const Addressing& holder) {
  const int count = last_ephemeral_ - first_ephemeral_ + 1;
  const auto start = static_cast<int>(random_() & 0xffff);
  for (int step = 0; step < count; ++step) {
    const auto port = static_cast<std::uint16_t>(first_ephemeral_ + (start + step) % count);
    const auto [first, last] = holders_.equal_range({space, port});
    const auto distinct = [&](const auto& entry) { return Distinct(holder, *entry.second); };
    if (port != last_picked_ && std::all_of(first, last, distinct)) return last_picked_ = port;
  }
  return ErrnoError(EADDRNOTAVAIL, "all ephemeral port numbers are in use");
}

}  // namespace portcap::cma
