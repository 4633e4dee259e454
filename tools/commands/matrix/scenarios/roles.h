#pragma once

#include "portcap/base/result.h"

// The two sides of the built-in scenarios. catalog.cc pairs them, and says what each pair checks.
namespace portcap::matrix {

struct ScenarioContext;

// table_roles.cc
Result<void> CheckTable(const ScenarioContext& context);
Result<void> CheckRoute(const ScenarioContext& context);

// connection_roles.cc
Result<void> ServeCall(const ScenarioContext& context);
Result<void> MakeCall(const ScenarioContext& context);
Result<void> ServePing(const ScenarioContext& context);
Result<void> Ping(const ScenarioContext& context);
Result<void> ServeRejects(const ScenarioContext& context);
Result<void> GetRejected(const ScenarioContext& context);
Result<void> CallNobody(const ScenarioContext& context);
Result<void> ServeReadDepths(const ScenarioContext& context);
Result<void> OfferReadDepths(const ScenarioContext& context);
Result<void> ServeUntilHungUp(const ScenarioContext& context);
Result<void> HangUp(const ScenarioContext& context);
Result<void> ServeAndHangUp(const ScenarioContext& context);
Result<void> GetHungUp(const ScenarioContext& context);

// private_data_roles.cc
Result<void> ServePrivateData(const ScenarioContext& context);
Result<void> SendPrivateData(const ScenarioContext& context);

// fault_roles.cc
Result<void> ServeTwoCalls(const ScenarioContext& context);
Result<void> PullCable(const ScenarioContext& context);
Result<void> FlapLink(const ScenarioContext& context);
Result<void> RemoveAddress(const ScenarioContext& context);
Result<void> ServeUntilRemoved(const ScenarioContext& context);
Result<void> RemoveDevice(const ScenarioContext& context);
Result<void> ServeAcrossFailover(const ScenarioContext& context);
Result<void> FailOverBond(const ScenarioContext& context);
Result<void> FailOverToOtherDevice(const ScenarioContext& context);

// foreign_roles.cc
Result<void> PingForeignService(const ScenarioContext& context);
Result<void> CallForeignService(const ScenarioContext& context);

// reproducer_roles.cc
Result<void> ProvokeTerminate(const ScenarioContext& context);
Result<void> ReadNothingFromBusySender(const ScenarioContext& context);
Result<void> SendRightAfterReply(const ScenarioContext& context);
Result<void> CallOpeningListener(const ScenarioContext& context);
Result<void> ResolveRoutedIdAgain(const ScenarioContext& context);
Result<void> MigrateWithoutAlternatePath(const ScenarioContext& context);

// infiniband_roles.cc
Result<void> ServeAfIb(const ScenarioContext& context);
Result<void> CallByGid(const ScenarioContext& context);
Result<void> CallAsFullMember(const ScenarioContext& context);
Result<void> CallAsLimitedMember(const ScenarioContext& context);
Result<void> CallAsNonMember(const ScenarioContext& context);

// interop_roles.cc
Result<void> ServeRping(const ScenarioContext& context);
Result<void> CallRping(const ScenarioContext& context);
Result<void> ServeUcmatose(const ScenarioContext& context);
Result<void> CallUcmatose(const ScenarioContext& context);

}  // namespace portcap::matrix
