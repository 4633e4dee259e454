#pragma once

#include <filesystem>

#include "portcap/base/result.h"

namespace portcap::fabric::host {

// Puts a host's files in place of the machine's. The calling thread has a new mount namespace.
Result<void> MountHostFiles(const std::filesystem::path& sysroot,
                            const std::filesystem::path& names);

}  // namespace portcap::fabric::host
