#pragma once

#include <string_view>

namespace portcap::matrix {

// Inside a cell: plays one side of a built-in scenario. Returns the exit status.
int PlayRole(std::string_view scenario, std::string_view role);

}  // namespace portcap::matrix
