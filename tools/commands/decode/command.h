#pragma once

#include "portcap/tools/commands/decode/transport.h"
#include "portcap/tools/common/command.h"

namespace portcap::cli {

struct DecodeCommand {
  std::vector<std::string> words;
  std::optional<decode::Transport> transport;
};

inline constexpr Help kDecodeHelp{
    "decode", "Explain an error code or a log: its meaning, causes and next step",
    R"(Examples:
  portcap decode 'cma event RDMA_CM_EVENT_ADDR_ERROR, error -19'
  portcap decode REJECTED 8
  portcap decode completion 12 --transport roce
  portcap decode job.log
  dmesg | portcap decode)"};

Result<Exit> Run(const DecodeCommand& command, bool json);

}  // namespace portcap::cli
