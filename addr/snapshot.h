#pragma once

#include <string>
#include <string_view>

#include "portcap/addr/host.h"
#include "portcap/base/result.h"

// A whole Host as versioned JSON. docs/snapshots.md gives the format.
namespace portcap {

std::string WriteSnapshot(Host host);

// `name` says where the text came from, for errors.
Result<Host> ReadSnapshot(std::string_view text, std::string_view name);

}  // namespace portcap
