#pragma once

#include <string>
#include <string_view>

#include "portcap/base/result.h"

namespace portcap::cli {

// To a file that the user has named, whole or not at all. "-" is standard output.
Result<void> WriteOutput(const std::string& file, std::string_view text);

}  // namespace portcap::cli
