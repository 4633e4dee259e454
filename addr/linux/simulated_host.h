#pragma once

#include <memory>

#include "portcap/addr/linux/host_monitor.h"

namespace portcap {

// Reads the host that the library of `portcap sim` shows to this process.
std::shared_ptr<const HostReader> SimulatedHostReader();

}  // namespace portcap
