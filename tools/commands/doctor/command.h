#pragma once

#include "portcap/tools/common/command.h"

namespace portcap::cli {

struct DoctorCommand {
  HostArguments host;
  std::optional<std::string> destination;
  std::optional<std::string> source;
  std::uint32_t expected_ports = 0;
  std::optional<std::uint32_t> pid;
  std::optional<Duration> sample;
  std::optional<std::string> save;
};

inline constexpr Help kDoctorHelp{"doctor", "Say what is wrong with RDMA here, and how to fix it",
                                  R"(It changes nothing, and exits 1 if it finds an error. Examples:
  portcap doctor
  portcap doctor 192.0.2.7 --expect-ports 8
  portcap doctor --pid 4242 --sample 5s
  portcap doctor --snapshot node7.json
  NCCL_IB_GID_INDEX=1 portcap doctor --fabric builtin)"};

Result<Exit> Run(const DoctorCommand& command, bool json);

}  // namespace portcap::cli
