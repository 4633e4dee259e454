#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "portcap/addr/resolve.h"
#include "portcap/tools/hardware/roles.h"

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

// Of the `named` ports, or else of all that have the right role. With a path, those that reach its
// destination. Without, all of the fastest transport.
Result<Choices> Choose(const Host& host, const hardware::Roles& roles,
                       const std::vector<const Port*>& named, const std::optional<Path>& path,
                       Demand demand);

// Leaves out the chosen ports for which `why_not` gives a reason.
void Narrow(Choices& choices, const std::function<std::string(const Choice&)>& why_not);

// Why a QP wired by hand with this GID and pkey would not reach the path's destination, as far as
// this host can tell. Empty if it would. Either may be null, for an empty slot.
std::string WhyUnreachable(const Host& host, const Path& path, const Port& port,
                           const GidEntry* gid, const PkeyEntry* pkey);

// "GID 3 (192.0.2.6, RoCE v2, eth0)", or on InfiniBand "pkey 0x8001 (index 1)".
std::string SlotText(const Port& port, const GidEntry* gid, const PkeyEntry* pkey);

}  // namespace portcap::env
