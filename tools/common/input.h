#pragma once

#include <string>

#include "portcap/base/result.h"

namespace portcap::cli {

// A file that the user named, or standard input for "-". Failing to read it is bad input.
Result<std::string> ReadInput(const std::string& name);

// The same as UTF-8, without a byte-order mark. It may be UTF-16 if it has one, as from PowerShell.
Result<std::string> ReadText(const std::string& name);

// What errors call it.
std::string InputName(const std::string& name);

}  // namespace portcap::cli
