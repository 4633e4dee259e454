#pragma once

#include <filesystem>

#include "portcap/base/clock.h"
#include "portcap/capabilities/linux/verbs_access.h"
#include "portcap/tools/commands/doctor/facts.h"
#include "portcap/tools/commands/doctor/job.h"

// None of these can fail: a fact that cannot be read is unknown. `timeout` is for each device.
namespace portcap::doctor {

// From the viewer's environment, and for NCCL also from its files under `root`, if that is given.
Settings ReadSettings(const Viewer& viewer, const std::optional<std::filesystem::path>& root);

// The versions of NCCL and UCX under `root` that the viewer would load. It runs none of their code.
std::map<std::string, cli::Version> ReadLibraries(const Viewer& viewer,
                                                  const std::filesystem::path& root);

// The cards, the PCI bus, the GPUs and RoCE's quality of service. `live` is for this kernel's root.
void ReadHardware(const std::filesystem::path& root, const Host& host, bool live, Duration timeout,
                  Facts& facts);

// Of the calling thread's network namespace, whose ports and links `host` holds.
Facts ReadLiveFacts(const Host& host, const Viewer& viewer, VerbsMaker verbs, Duration timeout);

// A capture tells which device nodes exist, if it has a dev/infiniband.
void ReadCapturedNodes(const std::filesystem::path& root, const PortTable& table, Facts& facts);

// By port. A port that has none is left out.
std::map<std::string, Counters> ReadTotals(const std::filesystem::path& root,
                                           const PortTable& table, Duration timeout);

// Reads the counters again after `period`.
Sample TakeSample(const std::filesystem::path& root, const PortTable& table,
                  const std::map<std::string, Counters>& before, Duration period, Duration timeout);

// The active ports whose QP1 is in the error state.
Result<std::vector<std::string>> ReadStoppedPorts(const PortTable& table);

// Those that the threads made.
Result<std::vector<QueuePair>> ReadQueuePairs(const std::set<int>& threads);

}  // namespace portcap::doctor
