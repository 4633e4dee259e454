#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "portcap/base/clock.h"
#include "portcap/base/result.h"
#include "portcap/capabilities/caps.h"

// What the matrix can run, and on what: all of it data.
namespace portcap::matrix {

struct ScenarioContext;

inline constexpr std::string_view kOneHost = "one-host";
inline constexpr std::string_view kTwoGuests = "two-guests";
// Two guests, of which one has no device of the kernel's, but portcap's own stack on its network.
inline constexpr std::string_view kSimServer = "sim-server";
inline constexpr std::string_view kSimClient = "sim-client";
inline constexpr std::string_view kIpv4 = "ipv4";
inline constexpr std::string_view kIpv6 = "ipv6";

// The port under test: a column of the grid.
struct Target {
  std::string name;
  std::string kind;    // Targets of one kind should behave alike.
  std::string device;  // Empty for a guest with no device.
  int port = 1;
  Protocol protocol = Protocol::kUnknown;
  bool data_path = true;  // Without one, there is no wire between two guests either.
  std::string driver;
  std::vector<std::string> modules;
};

// The software fabric's ports, which need no guest. Their cells have this for a kernel.
inline constexpr std::string_view kSimKernel = "sim";
const std::vector<Target>& SimTargets();

// What guests offer.
const std::vector<Target>& GuestTargets();

// What lies between the port and the cell's addresses. rig.sh builds it.
struct Stack {
  std::string_view name = "plain";
  std::string_view netdev;  // The top one. Empty for the port's own.
  std::string_view module;
};

// One side of a scenario: a function of ours, a shell command, or nothing.
struct Role {
  Result<void> (*function)(const ScenarioContext&) = nullptr;
  std::string command;

  bool empty() const { return function == nullptr && command.empty(); }
};

struct Needs {
  bool data_path = false;
  bool one_host = false;
  bool kernel = false;  // It reads sysfs.
  std::optional<Cap> cap;
  std::optional<Cap> without_cap;
  std::string_view program;  // From rdmacm-utils.
};

struct Scenario {
  std::string name;
  std::string_view summary;
  Role server;
  Role client;
  Needs needs;
  Stack stack;
  bool changes_network = false;
  bool reproduces_fault =
      false;               // It fails on kernels that have the fault, so it runs only if named.
  bool users_own = false;  // Gets guests to itself. As a pair, it fails without RDMA traffic.
  bool require_attach = false;             // It fails unless RDMA traffic was seen.
  bool daemon = false;                     // Its server ends only at SIGTERM.
  std::optional<Duration> server_timeout;  // For a user's server to end, in place of the default.
};

const std::vector<Scenario>& BuiltInScenarios();

bool NeedsRig(const Scenario& scenario);
bool NeedsKernelDevice(const Scenario& scenario);
bool Applies(const Scenario& scenario, const Target& target, std::string_view topology);

// A way in which a kernel or a peer is known to fail a scenario. An empty field matches any.
struct Deviation {
  std::string_view scenario;
  std::string_view driver;
  std::string_view kernel;
  std::string_view topology;
  std::string_view symptom;  // Must be in the log, so that another failure is not excused.
  std::string_view reason;
};

std::span<const Deviation> KnownDeviations();

}  // namespace portcap::matrix
