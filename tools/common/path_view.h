#pragma once

#include <span>
#include <string>

#include "portcap/addr/resolve.h"
#include "portcap/base/json.h"

namespace portcap::cli {

// The chosen port, addresses, GID and pkey, with any warnings.
std::string RenderPath(const Path& path);
void DescribePath(Json& json, const Path& path);

// Why not the others. Empty if there are none.
std::string RenderRejections(std::span<const Rejection> rejections);
void DescribeRejections(Json& json, std::span<const Rejection> rejections);

}  // namespace portcap::cli
