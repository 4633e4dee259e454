#pragma once

#include <string_view>

#include "portcap/base/result.h"
#include "portcap/fabric/description.h"

// What the rest of the fabric takes for granted.
namespace portcap::fabric {

Result<void> Validate(const Description& description);
Result<void> Validate(const Description& description, const Change& change);
Result<void> Validate(const Description& description, std::string_view wire, const Faults& faults);

// Places in the description's lists. An error names those that there are.
Result<std::size_t> PlaceOfHost(const Description& description, std::string_view name);
Result<std::size_t> PlaceOfWire(const Description& description, std::string_view name);

Result<const Port*> RequirePort(const Host& host, std::string_view name);

}  // namespace portcap::fabric
