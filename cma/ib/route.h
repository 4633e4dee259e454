#pragma once

#include <cstdint>

#include "portcap/base/clock.h"
#include "portcap/base/result.h"
#include "portcap/wire/ib/messages.h"
#include "portcap/wire/ib/path_record.h"

// Paths: as a port uses them, as messages carry them, and how long they take.
namespace portcap::ib {

inline constexpr std::uint8_t kMaxTimeCode = 31;

// Rounded as Linux rounds it: code 8 is one millisecond, and none is shorter.
Duration TimeOf(std::uint8_t code);

// The longest that fits.
std::uint8_t TimeCodeWithin(Duration time);

// A path, with its places in the port's tables.
struct Route {
  PathRecord path;
  std::uint16_t pkey_index = 0;
  std::uint8_t gid_index = 0;
  std::uint8_t port_number = 0;
  std::uint8_t ack_timeout = 0;
  std::uint8_t path_bits = 0;  // Which of the port's LIDs it leaves from.

  bool exists() const { return port_number != 0; }

  // Adds the time that the peer's device takes to acknowledge.
  void AllowFor(std::uint8_t ack_delay);
};

// Fails with EINVAL if the port lacks the GID, and with ENOENT if it lacks the pkey.
Result<Route> FindRoute(const Port& port, const PathRecord& path);

WirePath ToWire(const PathRecord& path, std::uint8_t ack_delay);

// The receiver's view of a path in a message. What messages do not carry comes from `base`.
PathRecord FromWire(const Port& port, const WirePath& wire, PathRecord base);

}  // namespace portcap::ib
