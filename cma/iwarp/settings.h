#pragma once

#include <cstddef>

#include "portcap/wire/iwarp/parameters.h"

namespace portcap::iwarp {

// How a device speaks MPA. The defaults are siw's.
struct Settings {
  int revision = 2;                      // Of its requests. It answers either.
  bool peer_to_peer = false;             // Asks for it. It grants it either way.
  bool crc = false;                      // Asks for it. It grants it either way.
  std::size_t private_data_limit = 255;  // In a frame that it reads; revision 2 spends 4.
  RtrKinds rtr_kinds{.write = true, .read = true};  // Those that it offers and takes.

  bool operator==(const Settings&) const = default;
};

}  // namespace portcap::iwarp
