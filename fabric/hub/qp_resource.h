#pragma once

#include <sys/types.h>

#include "portcap/fabric/uplink.h"

namespace portcap::fabric {

// A QP of a host, and the process that owns it.
struct QpResource {
  QpName name;
  QpSummary summary;
  pid_t process = 0;
};

}  // namespace portcap::fabric
