#pragma once

#include <span>
#include <string>
#include <string_view>

#include "portcap/capabilities/link.h"
#include "portcap/capabilities/port.h"

namespace portcap::cli {

// "InfiniBand", "RoCE v2": names as people write them.
std::string_view TitleOf(Protocol protocol);
std::string_view TitleOf(const std::optional<GidType>& type);

// One row a port, within kScreenWidth.
std::string RenderPortTable(std::span<const Port> ports);

// Everything about one port.
std::string RenderPortDetails(const Port& port, std::span<const Link> links);

}  // namespace portcap::cli
