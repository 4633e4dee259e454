#pragma once

#include <optional>
#include <string>
#include <vector>

#include "portcap/addr/resolve.h"

// Which ports, GIDs and pkeys a job should use, whatever its library.
namespace portcap::env {

// It points into the host.
struct Choice {
  const Port* port = nullptr;
  const GidEntry* gid = nullptr;
  const PkeyEntry* pkey = nullptr;  // Only on InfiniBand.
  std::optional<std::string> netdev;
};

// What a library asks of a port, beyond its being active and addressable. Empty if it passes.
using Demand = std::string (*)(const Port& port);

struct Choices {
  std::vector<Choice> chosen;  // Of one transport, the best first. Never empty.
  std::vector<Rejection> left_out;
  std::vector<std::string> warnings;
};

// With a path, the ports that reach its destination. Without, all of the fastest transport.
Result<Choices> Choose(const Host& host, const std::vector<const Port*>& candidates,
                       const std::optional<Path>& path, Demand demand);

// Why a QP wired by hand with this GID and pkey would not reach the path's destination, as far as
// this host can tell. Empty if it would. Either may be null, for an empty slot.
std::string WhyUnreachable(const Host& host, const Path& path, const Port& port,
                           const GidEntry* gid, const PkeyEntry* pkey);

// "GID 3 (192.0.2.6, RoCE v2, eth0)", or on InfiniBand "pkey 0x8001 (index 1)".
std::string SlotText(const Port& port, const GidEntry* gid, const PkeyEntry* pkey);

}  // namespace portcap::env
