#pragma once

#include <string>
#include <vector>

#include "portcap/tools/commands/doctor/diagnose.h"

// The groups of rules, and the questions that they share.
namespace portcap::doctor {

void CheckPorts(const HostFacts& subject, const Question& question, Report& report);
void CheckPartitions(const HostFacts& subject, Report& report);
void CheckAddresses(const HostFacts& subject, Report& report);
void CheckRouting(const HostFacts& subject, const Question& question, Report& report);
void CheckAccess(const HostFacts& subject, Report& report);
void CheckActivity(const HostFacts& subject, Report& report);
void CheckVariables(const HostFacts& subject, const Question& question, Report& report);

// Records that `what` went unchecked for want of this field of Facts.
void SkipFor(const Facts& facts, const std::string& field, std::string what, Report& report);

std::vector<const Port*> PortsUnder(const Host& host, const Link& link);

// The bond that joins this port to others. Null if there is none.
const Link* SharedBond(const Host& host, const Port& port);

// A port has one GID table for all network namespaces. False for another's entry.
bool IsOurs(const Host& host, const Port& port, const GidEntry& entry);

// The first of our entries that is not link-local, by preference RoCE v2 and then IPv4. Null if
// there is none.
const GidEntry* RoutableGid(const Host& host, const Port& port);

// "index 3 (192.0.2.6, RoCE v2, on eth0)"
std::string GidText(const GidEntry& entry);

inline Severity ErrorIf(bool fatal) { return fatal ? Severity::kError : Severity::kWarning; }
inline Severity WarningIf(bool harmful) { return harmful ? Severity::kWarning : Severity::kNote; }

}  // namespace portcap::doctor
