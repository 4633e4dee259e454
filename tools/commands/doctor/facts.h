#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "portcap/addr/host.h"
#include "portcap/addr/memory_lock.h"
#include "portcap/base/json.h"
#include "portcap/tools/common/version.h"
#include "portcap/tools/hardware/hardware.h"

// What doctor's rules read besides the Host.
namespace portcap::doctor {

enum class Access {
  kGranted,
  kMissing,     // The kernel offers the node, but /dev does not hold it.
  kDenied,      // By its mode, or by a device cgroup.
  kNoModule,    // The module behind it is not loaded.
  kKernelOnly,  // The driver serves no programs, so there is no node.
};

constexpr auto NamesOf(Access) {
  using enum Access;
  return std::to_array<Named<Access>>({{kGranted, "granted"},
                                       {kMissing, "missing"},
                                       {kDenied, "denied"},
                                       {kNoModule, "no_module"},
                                       {kKernelOnly, "kernel_only"}});
}

// A character device under /dev/infiniband.
struct Node {
  Access access = Access::kGranted;
  std::string path;                   // Empty if the kernel offers none.
  std::optional<std::string> number;  // "231:192"
};

struct DeviceFacts {
  Node node;
  std::optional<bool> provider;               // libibverbs has one for it.
  std::optional<bool> shared_receive_queues;  // Asked only of iWARP devices.
};

struct Settings {
  std::map<std::string, std::string> values;  // Only those that the rules read.
  std::map<std::string, std::string> files;   // For each that is not from the environment.
  std::optional<std::map<std::string, std::string>> defaults;  // All that those files set.

  // With none of its variables set, there is no sign that a library is used here.
  bool HasVariableOf(std::string_view library) const;
};

// What is in force on one link, the `all` setting included.
struct ArpSettings {
  int ignore = 0;
  int announce = 0;
  int filter = 0;
};

struct Namespace {
  bool initial = true;
  std::optional<bool> exclusive;  // Each RDMA device is seen from one namespace only.
};

struct QueuePair {
  std::string port;  // Only the device, until the QP has been given a port.
  std::uint32_t number = 0;
  std::string type;   // "RC"
  std::string state;  // "RTS"
};

struct Job {
  int pid = 0;
  std::string name;
};

struct Count {
  std::int64_t before = 0;
  std::int64_t after = 0;
};

struct Sample {
  double seconds = 0;
  std::map<std::string, std::map<std::string, Count>> counts;  // By port, then by counter.
};

// By name: those that doctor knows the meaning of.
using Counters = std::map<std::string, std::int64_t>;

// As one process finds them. An empty field was not read, and may have its reason in `unknown`.
struct Facts {
  std::optional<Job> job;  // That process, if it is not portcap itself.
  std::optional<std::vector<QueuePair>> queue_pairs;
  std::optional<MemoryLock> memory_lock;
  std::optional<Settings> variables;
  std::optional<std::map<std::string, DeviceFacts>> devices;
  std::optional<Node> cm_node;
  std::optional<Namespace> network_namespace;
  std::optional<std::map<std::string, ArpSettings>> arp;  // By link.
  std::optional<bool> port_mapper;                        // iwpmd is running.
  std::optional<Sample> sample;
  std::optional<std::vector<std::string>> stopped_ports;  // Active, but QP1 is in the error state.
  std::optional<bool> container;                          // The process is in one.
  std::optional<std::map<std::string, Counters>> counters;       // By port.
  std::optional<std::map<std::string, cli::Version>> libraries;  // "nccl" and "ucx", if found.
  hardware::Hardware hardware;

  std::map<std::string, std::string> unknown;  // From a field's name to the reason.

  // Null if that was not read.
  const DeviceFacts* Of(const Device& device) const;

  // Each device is seen from one network namespace only.
  bool HasExclusiveDevices() const {
    return network_namespace && network_namespace->exclusive == true;
  }

  bool InContainer() const {
    return container == true || (network_namespace && !network_namespace->initial);
  }

  std::optional<cli::Version> VersionOf(const std::string& library) const {
    if (!libraries || !libraries->contains(library)) return std::nullopt;
    return libraries->at(library);
  }
};

// All that the rules read, and all that a snapshot holds.
struct HostFacts {
  Host host;
  Facts facts;
};

void Describe(Json& json, QueuePair& queue_pair);
void Describe(Json& json, Facts& facts);

}  // namespace portcap::doctor
