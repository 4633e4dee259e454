#pragma once

#include <optional>

#include "portcap/tools/commands/matrix/scenarios/context.h"

// Asks the kernel's CM directly, past the checks that the library makes from the table.
namespace portcap::matrix {

// The event must be of this type.
Result<CmEvent, ConnectError> AwaitRaw(Channel& channel, CmEventType type);

Result<CmId, ConnectError> ResolveAddressRaw(const ScenarioContext& context,
                                             const Endpoint& destination,
                                             const std::optional<Address>& source = std::nullopt);

// Goes on to the route.
Result<CmId, ConnectError> ResolveRaw(const ScenarioContext& context, const Endpoint& destination,
                                      const std::optional<Address>& source = std::nullopt);

// The id is on the path's port, with its source address, GID and pkey.
Result<void> ExpectKernelAgrees(const CmId& id, const Path& path);

// The CM gave the QP the path's port, GID index and pkey index.
Result<void> ExpectKernelAgrees(Connection& connection);

}  // namespace portcap::matrix
