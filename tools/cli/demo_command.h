#pragma once

#include "portcap/tools/cli/console.h"

namespace portcap::cli {

struct DemoCommand {};

Result<Exit> Run(const DemoCommand& command, bool json);

}  // namespace portcap::cli
