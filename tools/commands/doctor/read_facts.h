#pragma once

#include <filesystem>
#include <functional>

#include "portcap/base/clock.h"
#include "portcap/capabilities/linux/verbs_access.h"
#include "portcap/tools/commands/doctor/facts.h"
#include "portcap/tools/commands/doctor/job.h"

// None of these can fail: a fact that cannot be read is unknown. `timeout` is for each device.
namespace portcap::doctor {

// From the viewer's environment, and for NCCL also from its files under `root`, if that is given.
Settings ReadSettings(const Viewer& viewer, const std::optional<std::filesystem::path>& root);

// Of the calling thread's network namespace, whose ports and links `host` holds.
Facts ReadLiveFacts(const Host& host, const Viewer& viewer, VerbsMaker verbs, Duration timeout);

// A capture tells which device nodes exist, if it has a dev/infiniband.
void ReadCapturedNodes(const std::filesystem::path& root, const PortTable& table, Facts& facts);

// Reads the counters under `root`, calls `started`, and reads them again after `period`.
Sample TakeSample(const std::filesystem::path& root, const PortTable& table, Duration period,
                  Duration timeout, const std::function<void()>& started);

// The active ports whose QP1 is in the error state.
Result<std::vector<std::string>> ReadStoppedPorts(const PortTable& table);

// Those that the threads made.
Result<std::vector<QueuePair>> ReadQueuePairs(const std::set<int>& threads);

}  // namespace portcap::doctor
