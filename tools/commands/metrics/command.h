#pragma once

#include "portcap/tools/commands/doctor/command.h"

namespace portcap::cli {

struct MetricsCommand {
  HostArguments host;
  ExpectationArguments expected;
  std::optional<std::string> output;
};

inline constexpr Help kMetricsHelp{"metrics",
                                   "Print capabilities, roles and findings for Prometheus",
                                   R"(It exits 0 whatever it finds. Examples:
  portcap metrics
  portcap metrics --expect compute=8@400 -o /var/lib/prometheus/node-exporter/portcap.prom)"};

Result<Exit> Run(const MetricsCommand& command, bool json);

}  // namespace portcap::cli
