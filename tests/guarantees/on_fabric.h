#pragma once

#include <string>

#include "portcap/fabric/description.h"

namespace portcap::guarantees {

// The built-in fabric, where every card imitates that driver.
fabric::Description FabricOf(const std::string& driver);

}  // namespace portcap::guarantees
