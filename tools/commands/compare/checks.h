#pragma once

#include <span>
#include <string>

#include "portcap/tools/commands/compare/report.h"

// The checks behind FindConflicts.
namespace portcap::compare {

// host_checks.cc: what stops one host, whatever its peers.
void CheckStates(std::span<const NamedSnapshot> members, Report& report);
void CheckHostFaults(std::span<const NamedSnapshot> members, Report& report);
void NoteUnchecked(std::span<const NamedSnapshot> members, Report& report);

// port_checks.cc: what ports that are meant to talk must agree on.
void CheckTransports(const Networks& networks, Report& report);
void CheckMtus(const Ends& island, Report& report);
void CheckRoceVersions(const Ends& island, Report& report);
void CheckAddressFamilies(const Ends& island, Report& report);
void CheckReadDepths(const Ends& island, Report& report);
void CheckQualityOfService(const Ends& island, Report& report);

// infiniband_checks.cc
void CheckInfiniBandSubnet(const Ends& island, Report& report);
void CheckPartitions(const Ends& island, Report& report);
void CheckIpoibPartition(const std::string& subnet, const Ends& ends, Report& report);

// subnet_checks.cc: addresses, and the ports within one IP subnet.
void CheckAddresses(const Networks& networks, Report& report);
void CheckSubnet(const std::string& subnet, const Ends& ends, Report& report);

// route_checks.cc: the routes between subnets.
void CheckRail(const Networks& networks, const Networks::Rail& rail, Report& report);
void CheckRailsMeet(const Networks& networks, Report& report);

// variable_checks.cc: the versions of NCCL and UCX, and what their variables make each host use.
void CheckVariables(const Networks& networks, std::span<const Ends> islands, Report& report);

}  // namespace portcap::compare
