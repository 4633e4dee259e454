#pragma once

#include <array>
#include <cerrno>
#include <cstdint>
#include <span>
#include <string_view>

#include "portcap/capabilities/port.h"

// Where Linux's RDMA drivers differ, and no query says so. The library goes by these rows, and the
// software fabric imitates them. They are read from the sources of Linux 6.1, 6.12 and 7.3.
namespace portcap {

// What the `initiator_depth` and `responder_resources` of iWARP's ESTABLISHED event hold.
enum class EstablishedDepths {
  kOutgoingFirst,  // This side's ORD, then its IRD.
  kIncomingFirst,
  kAbsent,    // Zeros: the driver negotiates no depths.
  kByQuirk,   // Either order, as the software fabric is set up. The QP has the depths too.
  kUnstated,  // Taken as kIncomingFirst, which most drivers give, unless both are zero.
};

// How the side that accepted on iWARP learns that the peer's first frame has come. It must send
// nothing before.
enum class FirstFrame {
  kDeviceWaits,  // The device negotiates a ready-to-receive message, and waits for it.
  kTcpSocket,    // The kernel's TCP socket counts the bytes.
  kReceivePsn,   // The QP's receive PSN advances.
  kUnseen,
};

struct DriverTraits {
  std::string_view name;
  std::array<std::string_view, 2> pci_drivers{};  // What sysfs gives in place of that name.

  // iWARP.
  bool request_has_depths = false;  // CONNECT_REQUEST gives the peer's read depths.
  EstablishedDepths established_depths = EstablishedDepths::kUnstated;
  int no_listener_errno = ECONNREFUSED;  // The status of REJECTED when nothing listens.
  int reject_errno = ECONNRESET;         // The same when the peer's program refuses.
  int private_data_excess = 0;           // Stray bytes that follow the peer's private data.
  FirstFrame first_frame = FirstFrame::kUnseen;
  bool lax_read_sink = false;          // The sink of an RDMA READ needs no remote write access.
  bool mishandles_empty_read = false;  // One that arrives while it is sending ends the connection.
  // A request that it is sending as the stream closes gets LOC_QP_OP_ERR, as for a bad local key.
  bool misreports_close = false;
  bool crashes_on_foreign_reply = false;  // The kernel does, if the peer answers but not in MPA.

  std::uint32_t max_message = 1U << 31;  // What its ports report.
  bool understates_max_message = false;  // It carries more than some versions report.

  int max_retry_count = 7;  // With any higher `retry_cnt`, a request is retried for ever.

  // Its memory windows of type 2 are bound by a request, and keep to their bounds. rxe's do not.
  bool has_exact_windows = false;

  // ibv_set_ece only stores the peer's options. They are narrowed at the next ibv_modify_qp.
  bool has_ece = false;
};

// The software fabric's own driver, and the same on a real network.
inline constexpr std::string_view kFabricDriver = "portcap";
inline constexpr std::string_view kRealNetworkDriver = "portcap_net";

std::span<const DriverTraits> KnownDrivers();

// The defaults, for a driver without a row.
const DriverTraits& TraitsOf(const Device& device);

}  // namespace portcap
