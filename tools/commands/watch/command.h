#pragma once

#include <cstdint>

#include "portcap/capabilities/events.h"
#include "portcap/tools/common/command.h"

namespace portcap::cli {

struct WatchCommand {
  enum class Goal { kActive, kDown };

  VerbsMaker verbs = nullptr;
  std::vector<std::string> names;
  std::vector<PortEventType> types;  // All, if empty.
  std::optional<std::string> exec;
  std::optional<Goal> until;
  std::optional<std::uint32_t> count;
  Duration timeout = kForever;
};

inline constexpr Help kWatchHelp{
    "watch", "Show port, GID, pkey and device events as they happen",
    R"(Events: port_up, port_down, device_added, device_removed, gid_added, gid_removed,
pkey_added, pkey_removed, lid_changed. With --json, each is one line. Examples:
  portcap watch
  portcap watch mlx5_0:1 --events port,gid --json
  portcap watch ib0 --until active --timeout 2m
  portcap watch --events port_down --exec 'logger "$PORTCAP_NAME is down"')"};

Result<Exit> Run(const WatchCommand& command, bool json);

}  // namespace portcap::cli
