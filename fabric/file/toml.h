#pragma once

#include <string_view>

#include "portcap/fabric/file/node.h"

namespace portcap::fabric::file {

// The file's top table. `name` must outlive it.
Result<Node> ParseToml(std::string_view text, std::string_view name);

}  // namespace portcap::fabric::file
