#pragma once

// How a program under `portcap sim` comes to see a simulated host as the live one.
namespace portcap {

// Set only under `portcap sim`, to that run's private directory.
inline constexpr const char* kSimVariable = "PORTCAP_SIM";

// Names the process's host. Unset or empty means the first.
inline constexpr const char* kHostVariable = "PORTCAP_HOST";

// There is no such file. The preloaded library answers it with a snapshot of the process's host.
inline constexpr const char* kSimulatedHostPath = "/dev/portcap/host";

}  // namespace portcap
