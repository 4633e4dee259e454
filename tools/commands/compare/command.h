#pragma once

#include "portcap/tools/common/command.h"

namespace portcap::cli {

struct CompareCommand {
  std::vector<std::string> paths;
  std::optional<std::string> hosts;
  std::optional<std::string> hosts_file;
};

inline constexpr Help kCompareHelp{"compare",
                                   "Show how snapshots differ, and which hosts cannot talk",
                                   R"(Examples:
  portcap compare before.json after.json
  portcap compare snapshots/ --hosts-file hostfile
  pdsh -w 'gpu[01-64]' portcap snapshot | portcap compare - --hosts 'gpu[01-64]'
  srun --label --ntasks-per-node 1 portcap snapshot | portcap compare - --hosts "$SLURM_NODELIST"

Exit status: 1 if something cannot talk or a host sent nothing, 2 if a file could not be read.)"};

Result<Exit> Run(const CompareCommand& command, bool json);

}  // namespace portcap::cli
