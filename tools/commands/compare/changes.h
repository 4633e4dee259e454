#pragma once

#include <vector>

#include "portcap/tools/commands/compare/profile.h"

namespace portcap::compare {

// Between two snapshots of one host. Every field counts, except samples, counter totals, the job's
// pid and the ages of addresses. A rise of link_downed counts too.
std::vector<Difference> Changes(const HostFacts& before, const HostFacts& after);

}  // namespace portcap::compare
