#include "portcap/capabilities/drivers.h"

#include <algorithm>

namespace portcap {
namespace {

using enum EstablishedDepths;
using enum FirstFrame;

constexpr std::uint32_t kGibibyte = 1U << 30;

// The comments name the functions of Linux that each row describes.
constexpr DriverTraits kDrivers[] = {
    {.name = kFabricDriver,
     .request_has_depths = true,
     .established_depths = kByQuirk,
     .first_frame = kReceivePsn,
     .has_exact_windows = true},
    // siw_cm_upcall, siw_proc_mpareply, siw_proc_rresp, siw_activate_tx, siw_qp_sq_process.
    {.name = "siw",
     .request_has_depths = true,
     .established_depths = kIncomingFirst,
     .first_frame = kTcpSocket,
     .lax_read_sink = true,
     .mishandles_empty_read = true,
     .misreports_close = true,
     .crashes_on_foreign_reply = true},
    // erdma_cm_upcall, erdma_cm_work_handler.
    {.name = "erdma", .established_depths = kAbsent, .no_listener_errno = ECONNRESET},
    // connect_request_upcall, connect_reply_upcall, status2errno, process_mpa_reply.
    {.name = "cxgb4",
     .request_has_depths = true,
     .established_depths = kOutgoingFirst,
     .no_listener_errno = ECONNRESET,
     .reject_errno = ECONNREFUSED,
     .first_frame = kDeviceWaits},
    // irdma_send_cm_event, irdma_cm_event_handler, irdma_parse_mpa.
    {.name = "irdma",
     .pci_drivers = {"ice", "i40e"},
     .established_depths = kIncomingFirst,
     .no_listener_errno = ECONNRESET,
     .reject_errno = ECONNREFUSED,
     .private_data_excess = 4,
     .first_frame = kDeviceWaits},
    // rxe_init_port_param, which gives 8 MiB on Linux 6.1; rxe_completer.
    {.name = "rxe", .understates_max_message = true, .max_retry_count = 6},
    // set_bind_seg, in rdma-core.
    {.name = "mlx4",
     .pci_drivers = {"mlx4_core"},
     .max_message = kGibibyte,
     .has_exact_windows = true},
    // set_bind_wr and mlx5_set_ece, in rdma-core.
    {.name = "mlx5",
     .pci_drivers = {"mlx5_core"},
     .max_message = kGibibyte,
     .has_exact_windows = true,
     .has_ece = true},
};

// Its peer may well be siw.
constexpr DriverTraits kOnRealNetwork = [] {
  DriverTraits traits = kDrivers[0];
  traits.name = kRealNetworkDriver;
  traits.mishandles_empty_read = true;
  return traits;
}();

}  // namespace

std::span<const DriverTraits> KnownDrivers() { return kDrivers; }

const DriverTraits& TraitsOf(const Device& device) {
  static constexpr DriverTraits kOther;
  if (!device.driver || device.driver->empty()) return kOther;
  if (*device.driver == kRealNetworkDriver) return kOnRealNetwork;
  const auto* row = std::ranges::find_if(kDrivers, [&](const DriverTraits& each) {
    return each.name == *device.driver || std::ranges::count(each.pci_drivers, *device.driver) > 0;
  });
  return row != std::end(kDrivers) ? *row : kOther;
}

}  // namespace portcap
