#pragma once

#include "portcap/tools/commands/compare/profile.h"

namespace portcap::compare {

// Adds the host's addresses, routes, rules and labels, which must be known. Each goes under the
// port whose link it names, if there is one.
void AddIpConfig(Profile& profile, const Host& host);

}  // namespace portcap::compare
