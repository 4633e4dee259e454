#pragma once

#include "portcap/fabric/description.h"

namespace portcap::sim {

// librdmacm reads the transport from the device. So where one has both iWARP and other ports, the
// iWARP ones move to a new device, NAME_iw. Each half's ports are numbered from 1.
fabric::Description SplitMixedDevices(fabric::Description description);

}  // namespace portcap::sim
