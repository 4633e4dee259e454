#pragma once

#include <span>
#include <string>
#include <string_view>

#include "portcap/base/result.h"
#include "portcap/capabilities/port.h"

// Ports as people name them: "mlx5_0", "mlx5_0/1", "mlx5_0:1" or a netdev, in either case.
namespace portcap::cli {

// Needs no table, so it also suits a port that has yet to appear.
bool IsNamed(const Port& port, std::string_view name);

// The part of the table that the names select, or all of it if there are none. Each must select
// something. Where two differ only in case, a name that is spelled exactly selects only its own.
Result<PortTable> SelectPorts(PortTable table, std::span<const std::string> names);

}  // namespace portcap::cli
