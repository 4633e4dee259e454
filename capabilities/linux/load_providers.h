#pragma once

#include <set>
#include <string>

namespace portcap {

// Loads the providers of these kernel drivers, where libibverbs would load the same ones. It loads
// every other only if a device is then still without one, so to fail here costs nothing but time.
void LoadProviders(const std::set<std::string>& drivers);

}  // namespace portcap
