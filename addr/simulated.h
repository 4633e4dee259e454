#pragma once

// How a program can tell that it runs under `portcap sim`.
namespace portcap {

// Set only under `portcap sim`, to that run's private directory.
inline constexpr const char* kSimVariable = "PORTCAP_SIM";

// What its preloaded library defines. A program may have the variable and not the library.
inline constexpr const char* kSimSymbol = "portcap_sim_is_preloaded";

// Names the process's host. Unset or empty means the one on which it started.
inline constexpr const char* kHostVariable = "PORTCAP_HOST";

}  // namespace portcap
