#pragma once

#include <string>
#include <string_view>

#include "portcap/base/result.h"

// Like hosts with like rails, from one word such as "roce:16x2".
namespace portcap::fabric::file {

// Whether it starts with a protocol and a colon, and has no dot or slash as a path would.
bool NamesCluster(std::string_view word);

// The fabric file that such a word stands for.
Result<std::string> ClusterText(std::string_view word);

}  // namespace portcap::fabric::file
