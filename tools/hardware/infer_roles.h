#pragma once

#include <span>

#include "portcap/tools/hardware/roles.h"

namespace portcap::hardware {

// Fewer ports than this show no pattern.
inline constexpr std::size_t kEnoughToCompare = 3;

// Gives a lesser role, and the reason, to each port that is not for compute. It goes by how the
// host was built, and not by what works now: a rail that fails must stay a rail.
void InferRoles(const Host& host, std::span<Roles::Entry> entries);

}  // namespace portcap::hardware
