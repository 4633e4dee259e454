#pragma once

#include <cstddef>

namespace portcap::fabric {

// What all hosts still hold, for finding leaks.
struct Census {
  std::size_t ids = 0;
  std::size_t port_numbers = 0;
  std::size_t handshakes = 0;
  std::size_t streams = 0;
  std::size_t qps = 0;
  std::size_t timers = 0;

  bool operator==(const Census&) const = default;
};

}  // namespace portcap::fabric
