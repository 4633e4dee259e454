#pragma once

#include <optional>
#include <string>
#include <vector>

#include "portcap/base/names.h"
#include "portcap/tools/common/severity.h"

namespace portcap::doctor {

// Scripts match on the names, so one is never changed or reused. docs/doctor.md explains each.
enum class Id {
  kNoPorts,
  kTooFewPorts,
  kUnlikeReference,
  kNoActivePort,
  kDeviceUnreadable,
  kPortDown,
  kNoSubnetManager,
  kNarrowLink,
  kMixedLinkLayers,
  kRawPort,
  kZeroNodeGuid,
  kLidOnEthernet,
  kIwarpNeedsCm,
  kNoPortMapper,
  kReadBudget,
  kSmallMtu,

  kRoles,
  kSeveralSubnets,
  kSlowLink,
  kFirmwareDiffers,
  kUnlikeRails,
  kBondDegraded,
  kCardWithoutDevice,
  kPcieLink,
  kAcsRedirects,
  kIommuTranslates,
  kGpuFar,
  kTopologyHidden,
  kGpuDirect,
  kRoceQos,
  kLossyRoce,
  kTrafficClass,

  kPkeyMissing,
  kPkeyLimited,
  kFirstPkeyUnusable,

  kNoGid,
  kGidMissing,
  kGidAmbiguous,
  kStaleGid,
  kFirstGidUnroutable,
  kNoAddress,
  kNetdevDown,
  kOldKernelNamespace,
  kExclusiveNamespaces,

  kSharedSubnet,
  kSeparateRails,
  kBondSpansPorts,
  kPath,
  kNoPath,
  kPathDoubtful,
  kPathUnknown,

  kVerbsModuleMissing,
  kVerbsNodeMissing,
  kVerbsNodeDenied,
  kKernelOnlyDevice,
  kDevicesNotGiven,
  kNoProvider,
  kCannotOpen,
  kCmNodeUnusable,
  kMemoryLock,
  kManagementQpFailed,
  kQueuePairs,
  kQueuePairsFailed,
  kLinkFlapped,
  kCounterFull,
  kErrorsCounted,
  kErrorsRising,
  kCongestion,

  kVariableMalformed,
  kVariableDisablesRdma,
  kVariableUnknownPort,
  kVariableUnusablePort,
  kVariableTakesMore,
  kVariableMixesLinks,
  kVariableMixesRoles,
  kVariableGidEmpty,
  kVariableGidUnroutable,
  kVariablePkey,
  kVariableMissesPath,
  kVariableTakesLoopback,
  kLibraryFault,
};

constexpr auto NamesOf(Id) {
  using enum Id;
  return std::to_array<Named<Id>>({
      {kNoPorts, "no_ports"},
      {kTooFewPorts, "too_few_ports"},
      {kUnlikeReference, "unlike_reference"},
      {kNoActivePort, "no_active_port"},
      {kDeviceUnreadable, "device_unreadable"},
      {kPortDown, "port_down"},
      {kNoSubnetManager, "no_subnet_manager"},
      {kNarrowLink, "narrow_link"},
      {kMixedLinkLayers, "mixed_link_layers"},
      {kRawPort, "raw_port"},
      {kZeroNodeGuid, "zero_node_guid"},
      {kLidOnEthernet, "lid_on_ethernet"},
      {kIwarpNeedsCm, "iwarp_needs_cm"},
      {kNoPortMapper, "no_port_mapper"},
      {kReadBudget, "read_budget"},
      {kSmallMtu, "small_mtu"},
      {kRoles, "roles"},
      {kSeveralSubnets, "several_subnets"},
      {kSlowLink, "slow_link"},
      {kFirmwareDiffers, "firmware_differs"},
      {kUnlikeRails, "unlike_rails"},
      {kBondDegraded, "bond_degraded"},
      {kCardWithoutDevice, "card_without_device"},
      {kPcieLink, "pcie_link"},
      {kAcsRedirects, "acs_redirects"},
      {kIommuTranslates, "iommu_translates"},
      {kGpuFar, "gpu_far"},
      {kTopologyHidden, "topology_hidden"},
      {kGpuDirect, "gpu_direct"},
      {kRoceQos, "roce_qos"},
      {kLossyRoce, "lossy_roce"},
      {kTrafficClass, "traffic_class"},
      {kPkeyMissing, "pkey_missing"},
      {kPkeyLimited, "pkey_limited"},
      {kFirstPkeyUnusable, "first_pkey_unusable"},
      {kNoGid, "no_gid"},
      {kGidMissing, "gid_missing"},
      {kGidAmbiguous, "gid_ambiguous"},
      {kStaleGid, "stale_gid"},
      {kFirstGidUnroutable, "first_gid_unroutable"},
      {kNoAddress, "no_address"},
      {kNetdevDown, "netdev_down"},
      {kOldKernelNamespace, "old_kernel_namespace"},
      {kExclusiveNamespaces, "exclusive_namespaces"},
      {kSharedSubnet, "shared_subnet"},
      {kSeparateRails, "separate_rails"},
      {kBondSpansPorts, "bond_spans_ports"},
      {kPath, "path"},
      {kNoPath, "no_path"},
      {kPathDoubtful, "path_doubtful"},
      {kPathUnknown, "path_unknown"},
      {kVerbsModuleMissing, "verbs_module_missing"},
      {kVerbsNodeMissing, "verbs_node_missing"},
      {kVerbsNodeDenied, "verbs_node_denied"},
      {kKernelOnlyDevice, "kernel_only_device"},
      {kDevicesNotGiven, "devices_not_given"},
      {kNoProvider, "no_provider"},
      {kCannotOpen, "cannot_open"},
      {kCmNodeUnusable, "cm_node_unusable"},
      {kMemoryLock, "memory_lock"},
      {kManagementQpFailed, "management_qp_failed"},
      {kQueuePairs, "queue_pairs"},
      {kQueuePairsFailed, "queue_pairs_failed"},
      {kLinkFlapped, "link_flapped"},
      {kCounterFull, "counter_full"},
      {kErrorsCounted, "errors_counted"},
      {kErrorsRising, "errors_rising"},
      {kCongestion, "congestion"},
      {kVariableMalformed, "variable_malformed"},
      {kVariableDisablesRdma, "variable_disables_rdma"},
      {kVariableUnknownPort, "variable_unknown_port"},
      {kVariableUnusablePort, "variable_unusable_port"},
      {kVariableTakesMore, "variable_takes_more"},
      {kVariableMixesLinks, "variable_mixes_links"},
      {kVariableMixesRoles, "variable_mixes_roles"},
      {kVariableGidEmpty, "variable_gid_empty"},
      {kVariableGidUnroutable, "variable_gid_unroutable"},
      {kVariablePkey, "variable_pkey"},
      {kVariableMissesPath, "variable_misses_path"},
      {kVariableTakesLoopback, "variable_takes_loopback"},
      {kLibraryFault, "library_fault"},
  });
}

using cli::Severity;

struct Finding {
  Id id{};
  Severity severity{};
  std::optional<std::string> port;
  std::string cause;
  std::vector<std::string> evidence;
  std::string advice;
  std::string command;  // Carries out the advice. Empty unless it can be pasted as it is.
  std::vector<std::string> other_ports;  // Of which the same is true.

  std::vector<std::string> Ports() const {
    std::vector<std::string> ports = other_ports;
    if (port) ports.insert(ports.begin(), *port);
    return ports;
  }

  std::string Remedy() const { return command.empty() ? advice : advice + ": " + command; }
};

struct Unchecked {
  std::string what;
  std::string why;
};

struct Report {
  std::vector<Finding> findings;
  std::vector<Unchecked> unchecked;

  void Add(Finding finding) { findings.push_back(std::move(finding)); }
  void Skip(std::string what, std::string why) {
    unchecked.push_back({std::move(what), std::move(why)});
  }
};

}  // namespace portcap::doctor
