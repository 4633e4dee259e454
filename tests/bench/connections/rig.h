#pragma once

#include <string>
#include <vector>

#include "portcap/base/process/process.h"

// What the suites that run in a guest stand on.
namespace portcap::bench {

inline constexpr Duration kTimeout = std::chrono::minutes(3);
inline constexpr char kAddress[] = "192.0.2.1";
inline constexpr char kPort[] = "7471";

inline std::string Peer() { return std::string(kAddress) + ":" + kPort; }

Error Wrong(std::string cause);

// Gives its output, and fails unless it exits with 0.
Result<std::string> Run(const ProcessOptions& options);

// Replaces the guest's device with one of this driver, at kAddress.
Result<void> UseDevice(const std::string& driver);

// Returns once it listens.
Result<Process> StartServer(const ProcessOptions& options);

// This program again, running a suite that is one end of a contest. That finds `count` in Count().
ProcessOptions Role(const std::string& name, int count);
std::size_t Count();

}  // namespace portcap::bench
