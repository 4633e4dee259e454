#pragma once

#include <optional>
#include <string>

#include "portcap/addr/linux/lazy_resolver.h"
#include "portcap/addr/resolve.h"

namespace portcap::cli {

// Resolve, for what people type. A name may have several addresses: the answer is for the first
// that works. The outer error is that of a text that names no address.
Result<Result<Path, NoPath>> FindPath(const Host& host, const std::string& destination,
                                      const std::optional<std::string>& source = std::nullopt);
Result<Result<Path, NoPath>> FindPath(LazyResolver& host, const std::string& destination,
                                      const std::optional<std::string>& source);

}  // namespace portcap::cli
