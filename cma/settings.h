#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "portcap/cma/iwarp/settings.h"
#include "portcap/cma/quirks.h"

namespace portcap::cma {

// What the table does not say of a device.
struct DeviceSettings {
  std::uint8_t ack_delay = 0;  // A time code of the InfiniBand CM.
  iwarp::Settings mpa;
  bool can_flush = false;  // It serves RDMA FLUSH, as rxe does.

  bool operator==(const DeviceSettings&) const = default;
};

// One host's. The defaults are Linux's.
struct Settings {
  Quirks quirks;
  std::uint16_t first_ephemeral_port = 32768;
  std::uint16_t last_ephemeral_port = 60999;
  std::map<std::string, DeviceSettings> devices;  // By name. One that is not here has the defaults.

  bool operator==(const Settings&) const = default;
};

}  // namespace portcap::cma
