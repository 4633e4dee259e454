#pragma once

#include <string_view>

#include "portcap/base/result.h"
#include "portcap/fabric/description.h"

// Fabric files. docs/fabric-files.md gives the format.
namespace portcap::fabric {

// `name` is the path that the text came from. Errors give it, and snapshots are found beside it.
Result<Description> ParseFabric(std::string_view text, std::string_view name);

// Takes a path, "builtin", or a cluster such as "roce:16x2".
Result<Description> LoadFabric(std::string_view file_or_builtin);

// Hosts "a" and "b", on the wires "ib", "roce" and "iwarp": builtin.toml.
Description BuiltinFabric();

// Never null. The error lists the hosts that there are.
Result<const HostDescription*> HostNamed(const Description& description, std::string_view name);

}  // namespace portcap::fabric
