#pragma once

#include <array>
#include <string_view>

namespace portcap::fabric::preload {

// The functions of libibverbs that take no device or object, and so are not replaced.
inline constexpr auto kVerbsLeftAlone = std::to_array<std::string_view>({
    "ibv_copy_ah_attr_from_kern",
    "ibv_copy_path_rec_from_kern",
    "ibv_copy_path_rec_to_kern",
    "ibv_copy_qp_attr_from_kern",
    "ibv_dofork_range",
    "ibv_dontfork_range",
    "ibv_event_type_str",
    "ibv_get_sysfs_path",
    "ibv_node_type_str",
    "ibv_port_state_str",
    "ibv_rate_to_mbps",
    "ibv_rate_to_mult",
    "ibv_read_sysfs_file",
    "ibv_register_driver",
    "ibv_wc_status_str",
    "ibv_wr_opcode_str",
    "mbps_to_ibv_rate",
    "mult_to_ibv_rate",
});

// Ends the process, which has called a function that a later libibverbs has added. That function
// has called its driver, and would return to `return_address`.
[[noreturn]] void ExitOnUnknownVerb(const void* return_address);

}  // namespace portcap::fabric::preload
