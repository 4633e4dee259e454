#pragma once

#include <cstddef>
#include <vector>

#include "portcap/consumer/environment.h"

namespace portcap::guarantees {

// Follows the memory regions that are registered through some environments, which must have the
// same verbs. Verbs are plain functions, so there can be only one log at a time. It leaves
// out regions of one byte, as the library has for its probes on siw.
class RegionLog {
 public:
  struct Region {
    std::size_t size = 0;
    int access = 0;
    std::size_t pinned = 0;  // The size of the pages that it touches.
  };

  explicit RegionLog(Environment& environment);
  ~RegionLog();

  std::vector<Region> Live() const;
  std::size_t CountAllowing(int access) const;
  std::size_t PinnedBytes() const;
  std::size_t registrations() const;  // Ever made.

 private:
  struct State;
  static State& state();
};

}  // namespace portcap::guarantees
