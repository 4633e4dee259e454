#pragma once

#include <cstdint>

#include "portcap/provider/provider.h"

namespace example {

// An interface of the example's own. Callers that do not know it are none the worse.
struct CallCounts {
  static constexpr portcap::InterfaceGuid kGuid{{0x1d, 0xe8, 0x63, 0x2a, 0xb7, 0x05, 0x49, 0xc3,
                                                 0x9f, 0x4e, 0x81, 0x5b, 0x36, 0xda, 0x07, 0x92}};

  // How often the process has called the BaseVerbs slot of this name.
  std::uint64_t (*count)(const char* slot) = portcap::Unsupported{};
};

}  // namespace example
