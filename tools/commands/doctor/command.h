#pragma once

#include "portcap/tools/commands/doctor/diagnose.h"
#include "portcap/tools/common/command.h"

namespace portcap::cli {

// What an operator says a host should have.
struct ExpectationArguments {
  std::optional<std::uint32_t> compute_ports;
  std::vector<doctor::Expectation> ports;
  std::optional<std::string> reference;  // A snapshot's file.
};

// Reads that snapshot.
Result<doctor::Question> QuestionFrom(const ExpectationArguments& expected);

struct DoctorCommand {
  HostArguments host;
  std::optional<std::string> destination;
  std::optional<std::string> source;
  ExpectationArguments expected;
  std::optional<std::uint32_t> pid;
  std::optional<Duration> sample;
  std::optional<std::string> save;
};

inline constexpr Help kDoctorHelp{"doctor", "Say what is wrong with RDMA here, and how to fix it",
                                  R"(It changes nothing, and exits 1 if it finds an error. Examples:
  portcap doctor
  portcap doctor 192.0.2.7 --expect compute=8@400
  portcap doctor --like good-node.json
  portcap doctor --pid 4242 --sample 5s
  portcap doctor --snapshot node7.json
  NCCL_IB_GID_INDEX=1 portcap doctor --fabric builtin)"};

Result<Exit> Run(const DoctorCommand& command, bool json);

}  // namespace portcap::cli
