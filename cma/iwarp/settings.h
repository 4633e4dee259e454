#pragma once

#include <cstddef>

namespace portcap::cma::iwarp {

// How a device speaks MPA. The defaults are siw's.
struct Settings {
  int revision = 2;                      // Of its requests. It answers either.
  bool peer_to_peer = false;             // Asks for it. It grants it either way.
  bool crc = false;                      // Asks for it. It grants it either way.
  std::size_t private_data_limit = 255;  // In a frame that it reads; revision 2 spends 4.

  bool operator==(const Settings&) const = default;
};

}  // namespace portcap::cma::iwarp
