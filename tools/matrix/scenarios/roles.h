#pragma once

#include "portcap/base/result.h"

// The two sides of the built-in scenarios. catalog.cc pairs them, and says what each pair checks.
namespace portcap::matrix {

struct Stage;

// table_roles.cc
Result<void> CheckTable(const Stage& stage);
Result<void> CheckRoute(const Stage& stage);

// connection_roles.cc
Result<void> ServeCall(const Stage& stage);
Result<void> MakeCall(const Stage& stage);
Result<void> ServePing(const Stage& stage);
Result<void> Ping(const Stage& stage);
Result<void> ServeRejects(const Stage& stage);
Result<void> GetRejected(const Stage& stage);
Result<void> CallNobody(const Stage& stage);
Result<void> ServeReadDepths(const Stage& stage);
Result<void> OfferReadDepths(const Stage& stage);
Result<void> ServeUntilHungUp(const Stage& stage);
Result<void> HangUp(const Stage& stage);
Result<void> ServeAndHangUp(const Stage& stage);
Result<void> GetHungUp(const Stage& stage);

// private_data_roles.cc
Result<void> ServePrivateData(const Stage& stage);
Result<void> SendPrivateData(const Stage& stage);

// fault_roles.cc
Result<void> ServeTwoCalls(const Stage& stage);
Result<void> PullCable(const Stage& stage);
Result<void> FlapLink(const Stage& stage);
Result<void> RemoveAddress(const Stage& stage);
Result<void> ServeUntilRemoved(const Stage& stage);
Result<void> RemoveDevice(const Stage& stage);
Result<void> ServeAcrossFailover(const Stage& stage);
Result<void> FailOverBond(const Stage& stage);
Result<void> FailOverToOtherDevice(const Stage& stage);

// infiniband_roles.cc
Result<void> ServeAfIb(const Stage& stage);
Result<void> CallByGid(const Stage& stage);
Result<void> CallAsFullMember(const Stage& stage);
Result<void> CallAsLimitedMember(const Stage& stage);
Result<void> CallAsNonMember(const Stage& stage);

// interop_roles.cc
Result<void> ServeRping(const Stage& stage);
Result<void> CallRping(const Stage& stage);
Result<void> ServeUcmatose(const Stage& stage);
Result<void> CallUcmatose(const Stage& stage);

}  // namespace portcap::matrix
