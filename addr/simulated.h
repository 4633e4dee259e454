#pragma once

// How a program under `portcap sim` comes to see a simulated host as the live one.
namespace portcap {

// Set only under `portcap sim`, to that run's private directory.
inline constexpr const char* kSimVariable = "PORTCAP_SIM";

// Names the process's host. Unset or empty means the first.
inline constexpr const char* kHostVariable = "PORTCAP_HOST";

// There is no such file. The preloaded library answers it with a snapshot of the process's host.
inline constexpr const char* kSimulatedHostPath = "/dev/portcap/host";

// Nor is there this. It opens as a socket that gets a datagram or more at each change of the host:
// one of these three marks, and after either of the first two a port's name.
inline constexpr const char* kSimulatedChangesPath = "/dev/portcap/changes";
inline constexpr char kPortUpMark = '+';
inline constexpr char kPortDownMark = '-';
inline constexpr char kChangeMark = '*';

// Opening this returns once those sockets have heard of all changes that were made before.
inline constexpr const char* kSimulatedCatchUpPath = "/dev/portcap/catch-up";

}  // namespace portcap
