#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "portcap/base/environment.h"
#include "portcap/capabilities/port.h"
#include "portcap/tools/common/version.h"

// The ports, GIDs and pkeys that NCCL and UCX choose, as pure functions. Neither looks at
// the destination. Which of its ports a library then prefers is not predicted, nor is UCX's trial
// of each GID with ibv_create_ah.
namespace portcap::env {

using cli::Version;

// The first releases that have each ability.
inline constexpr Version kNcclWithGidChoice{2, 21};
inline constexpr Version kUcxWithSubnets{1, 18};
inline constexpr Version kUcxWithSoundGidCheck{1, 19};
inline constexpr Version kUcxWithPatterns{1, 21};  // It also prefers a routable IPv6 GID.

// Stands for a version that is not known. The rules are those of NCCL 2.30 and UCX 1.23.
inline constexpr Version kNewest{1000, 0};

// The value of NCCL_IB_HCA or UCX_NET_DEVICES.
struct PortFilter {
  struct Entry {
    std::string text;  // As it was written.
    std::string device;
    std::optional<int> port;  // Empty for all of them.
    bool prefix = false;      // "mlx5_1" also takes mlx5_10.

    bool Matches(const Port& candidate) const;
  };

  bool excludes = false;
  std::vector<Entry> entries;  // With none, every port is admitted.

  bool Admits(const Port& port) const;
};

// "[^][=]name[:port[:rail[:plane]]],...". Without "=", names are prefixes.
PortFilter ParseNcclHca(std::string_view text);

// "all" or "[^]name[:port],...". A range such as mlx5_[0-3]:1 gives an entry for each number. A
// name may also be a netdev's, for TCP, and then matches no port.
PortFilter ParseUcxNetDevices(std::string_view text);

// What a library does with one port. It points into the table.
struct Pick {
  const Port* port = nullptr;
  std::string skipped;  // Why it leaves the port out. If so, the rest is not set.
  int gid_index = 0;
  const GidEntry* gid = nullptr;    // Null if that slot is empty.
  bool forced = false;              // A variable gave the GID index.
  const PkeyEntry* pkey = nullptr;  // Null if the table has no such entry.
};

// One for each port, in the table's order. With no variables, it is what a library does unaided.
std::vector<Pick> NcclPicks(const PortTable& table, const Variables& variables = {},
                            Version version = kNewest);
std::vector<Pick> UcxPicks(const PortTable& table, const Variables& variables = {},
                           Version version = kNewest);
using Picker = std::vector<Pick> (*)(const PortTable&, const Variables&, Version);

// Its generic datagram transport mistakes an IPv4 packet's destination. On mlx5 it has another.
bool UcxDropsDatagrams(Version version, const Port& port, const GidEntry& gid);

// Empty if it is not set.
std::string_view ValueOf(const Variables& variables, const std::string& name);

// Empty unless it is a number that is not negative.
std::optional<int> IndexIn(const Variables& variables, const std::string& name);

// Null if the port is a full member of no partition.
const PkeyEntry* FirstFullMember(const Port& port);

// Null if the slot is empty.
const GidEntry* GidAt(const Port& port, int index);

}  // namespace portcap::env
