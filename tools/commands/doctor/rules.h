#pragma once

#include <set>
#include <string>
#include <vector>

#include "portcap/tools/commands/doctor/diagnose.h"

// The groups of rules, and the questions that they share.
namespace portcap::doctor {

using hardware::Role;
using hardware::Roles;

void CheckExpectations(const HostFacts& subject, const Roles& roles, const Question& question,
                       Report& report);
void CheckPorts(const HostFacts& subject, const Roles& roles, Report& report);
void CheckRails(const HostFacts& subject, const Roles& roles, Report& report);
void CheckCards(const HostFacts& subject, const Roles& roles, Report& report);
void CheckGpus(const HostFacts& subject, const Roles& roles, Report& report);
void CheckQos(const HostFacts& subject, const Roles& roles, Report& report);
void CheckPartitions(const HostFacts& subject, Report& report);
void CheckAddresses(const HostFacts& subject, const Roles& roles, const Question& question,
                    Report& report);
void CheckRouting(const HostFacts& subject, const Question& question, Report& report);
void CheckAccess(const HostFacts& subject, Report& report);
void CheckCounters(const HostFacts& subject, Report& report);
void CheckActivity(const HostFacts& subject, Report& report);
void CheckVariables(const HostFacts& subject, const Roles& roles, const Question& question,
                    Report& report);
void CheckTransports(const HostFacts& subject, Report& report);

// The devices that a container sees, but was not given. Empty if it was given none.
std::set<std::string> CheckWithheld(const HostFacts& subject, Report& report);

// Makes one finding of those that say the same of several ports.
std::vector<Finding> MergeRepeats(const PortTable& table, const std::vector<Finding>& findings);

// Records that `what` went unchecked for want of this field of Facts.
void SkipFor(const Facts& facts, const std::string& field, std::string what, Report& report);

std::vector<const Port*> PortsUnder(const Host& host, const Link& link);

// The PCI functions that should have an RDMA device, or could, and have none.
std::vector<const hardware::PciFunction*> CardsWithoutDevice(const HostFacts& subject);

// The bond that joins this port to others. Null if there is none.
const Link* SharedBond(const Host& host, const Port& port);

// A port has one GID table for all network namespaces. False for another's entry.
bool IsOurs(const Host& host, const Port& port, const GidEntry& entry);

// The first of our entries that is not link-local, by preference RoCE v2 and then IPv4. Null if
// there is none.
const GidEntry* RoutableGid(const Host& host, const Port& port);

// "index 3 (192.0.2.6, RoCE v2, on eth0)"
std::string GidText(const GidEntry& entry);

// "mlx5_0/1 is down"
std::string StateText(const Port& port);

// "NCCL_IB_HCA=mlx5 (in /etc/nccl.conf)"
std::string SettingText(const Settings& settings, const std::string& name);

inline Severity ErrorIf(bool fatal) { return fatal ? Severity::kError : Severity::kWarning; }
inline Severity WarningIf(bool harmful) { return harmful ? Severity::kWarning : Severity::kNote; }

}  // namespace portcap::doctor
