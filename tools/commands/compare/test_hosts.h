#pragma once

#include <fmt/core.h>

#include "portcap/addr/test_host.h"
#include "portcap/base/testing.h"
#include "portcap/base/text.h"
#include "portcap/tools/commands/compare/findings.h"
#include "portcap/tools/commands/compare/host_list.h"

namespace portcap::compare {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

// mlx5_N is on ethN, with the Nth address.
inline TestHost Roce(const std::vector<std::string>& addresses) {
  TestHost host;
  for (const std::string& text : addresses) {
    const std::string netdev = fmt::format("eth{}", host.table.ports.size());
    const std::string address = Net(text).address.ToString();
    host.AddLink(netdev, {text}).mtu = 9000;
    host.AddPort(fmt::format("mlx5_{}", host.table.ports.size()), Protocol::kRoce, netdev,
                 {V1(2, address, netdev), V2(3, address, netdev)})
        .mtu = 4096;
  }
  return host;
}

inline TestHost Rails(int n) {
  return Roce({fmt::format("192.0.2.{}/24", n), fmt::format("198.51.100.{}/24", n)});
}

inline TestHost InfiniBand(std::vector<PkeyEntry> pkeys, std::uint16_t ipoib = 0,
                           const std::string& address = "") {
  TestHost host;
  if (ipoib != 0) host.AddIpoib("ib0", ipoib, {address});
  Port& port = host.AddPort("mlx5_0", Protocol::kInfiniBand, std::nullopt,
                            {{0, Ip("fe80::1").ToGid(), GidType::kIb}});
  port.pkeys = std::move(pkeys);
  port.sm_lid = 1;
  return host;
}

// Named n1, n2 and so on.
inline std::vector<NamedSnapshot> Cluster(const std::vector<Host>& hosts) {
  std::vector<NamedSnapshot> members;
  for (const Host& host : hosts) {
    const std::string name = fmt::format("n{}", members.size() + 1);
    members.push_back({{host}, name, {name}});
    members.back().host.name = name;
  }
  return members;
}

// The errors and warnings, as "error mtu: MTU 4096 = n[1-2]; MTU 1024 = n3".
inline std::vector<std::string> ConflictsOf(const std::vector<NamedSnapshot>& members) {
  std::vector<std::string> lines;
  for (const Finding& finding : FindConflicts(members)) {
    if (finding.severity == Severity::kNote) continue;
    std::vector<std::string> sides;
    sides.reserve(finding.sides.size());
    for (const Side& side : finding.sides)
      sides.push_back(side.value + " = " + FoldHosts(side.hosts));
    lines.push_back(
        fmt::format("{} {}: {}", NameOf(finding.severity), finding.id, Join(sides, "; ")));
  }
  return lines;
}

inline std::vector<std::string> Conflicts(const std::vector<Host>& hosts) {
  return ConflictsOf(Cluster(hosts));
}

}  // namespace portcap::compare
