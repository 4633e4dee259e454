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
  kNoActivePort,
  kDeviceUnreadable,
  kPortDown,
  kNoSubnetManager,
  kNarrowLink,
  kMixedLinkLayers,
  kZeroNodeGuid,
  kLidOnEthernet,
  kIwarpNeedsCm,
  kNoPortMapper,
  kReadBudget,
  kSmallMtu,

  kPkeyMissing,
  kPkeyLimited,
  kFirstPkeyUnusable,

  kNoGid,
  kGidMissing,
  kGidAmbiguous,
  kFirstGidUnroutable,
  kNoAddress,
  kNetdevDown,
  kOldKernelNamespace,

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
  kNoProvider,
  kCannotOpen,
  kCmNodeUnusable,
  kMemoryLock,
  kManagementQpFailed,
  kQueuePairs,
  kQueuePairsFailed,
  kErrorsRising,
  kCongestion,

  kVariableMalformed,
  kVariableDisablesRdma,
  kVariableUnknownPort,
  kVariableUnusablePort,
  kVariableTakesMore,
  kVariableMixesLinks,
  kVariableGidEmpty,
  kVariableGidUnroutable,
  kVariablePkey,
  kVariableMissesPath,
};

constexpr auto NamesOf(Id) {
  using enum Id;
  return std::to_array<Named<Id>>({
      {kNoPorts, "no_ports"},
      {kTooFewPorts, "too_few_ports"},
      {kNoActivePort, "no_active_port"},
      {kDeviceUnreadable, "device_unreadable"},
      {kPortDown, "port_down"},
      {kNoSubnetManager, "no_subnet_manager"},
      {kNarrowLink, "narrow_link"},
      {kMixedLinkLayers, "mixed_link_layers"},
      {kZeroNodeGuid, "zero_node_guid"},
      {kLidOnEthernet, "lid_on_ethernet"},
      {kIwarpNeedsCm, "iwarp_needs_cm"},
      {kNoPortMapper, "no_port_mapper"},
      {kReadBudget, "read_budget"},
      {kSmallMtu, "small_mtu"},
      {kPkeyMissing, "pkey_missing"},
      {kPkeyLimited, "pkey_limited"},
      {kFirstPkeyUnusable, "first_pkey_unusable"},
      {kNoGid, "no_gid"},
      {kGidMissing, "gid_missing"},
      {kGidAmbiguous, "gid_ambiguous"},
      {kFirstGidUnroutable, "first_gid_unroutable"},
      {kNoAddress, "no_address"},
      {kNetdevDown, "netdev_down"},
      {kOldKernelNamespace, "old_kernel_namespace"},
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
      {kNoProvider, "no_provider"},
      {kCannotOpen, "cannot_open"},
      {kCmNodeUnusable, "cm_node_unusable"},
      {kMemoryLock, "memory_lock"},
      {kManagementQpFailed, "management_qp_failed"},
      {kQueuePairs, "queue_pairs"},
      {kQueuePairsFailed, "queue_pairs_failed"},
      {kErrorsRising, "errors_rising"},
      {kCongestion, "congestion"},
      {kVariableMalformed, "variable_malformed"},
      {kVariableDisablesRdma, "variable_disables_rdma"},
      {kVariableUnknownPort, "variable_unknown_port"},
      {kVariableUnusablePort, "variable_unusable_port"},
      {kVariableTakesMore, "variable_takes_more"},
      {kVariableMixesLinks, "variable_mixes_links"},
      {kVariableGidEmpty, "variable_gid_empty"},
      {kVariableGidUnroutable, "variable_gid_unroutable"},
      {kVariablePkey, "variable_pkey"},
      {kVariableMissesPath, "variable_misses_path"},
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
