#include "portcap/tools/commands/compare/findings.h"

#include "portcap/tools/commands/compare/checks.h"

namespace portcap::compare {

std::vector<Finding> FindConflicts(std::span<const NamedSnapshot> members) {
  const Networks networks(members);
  const std::vector<Ends> islands = networks.Islands();
  Report report;
  CheckStates(members, report);
  CheckHostFaults(members, report);
  CheckTransports(networks, report);
  CheckAddresses(networks, report);
  for (const Networks::Rail& rail : networks.rails()) CheckRail(networks, rail, report);
  for (const auto& [subnet, ends] : networks.subnets()) {
    CheckIpoibPartition(subnet, ends, report);
    CheckSubnet(subnet, ends, report);
  }
  for (const Ends& island : islands) {
    for (const auto check :
         {CheckInfiniBandSubnet, CheckPartitions, CheckRoceVersions, CheckAddressFamilies,
          CheckMtus, CheckReadDepths, CheckQualityOfService})
      check(island, report);
  }
  CheckVariables(networks, islands, report);
  CheckRailsMeet(networks, report);
  if (!networks.all_paired()) NoteUntriedPairs(report);
  NoteUnchecked(members, report);
  return std::move(report).Take();
}

}  // namespace portcap::compare
