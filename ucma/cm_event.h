#pragma once

#include <array>
#include <cstdint>

#include "portcap/base/bytes.h"
#include "portcap/base/names.h"

namespace portcap {

// Numbered as the ABI numbers them.
enum class CmEventType : std::uint32_t {
  kAddrResolved,
  kAddrError,
  kRouteResolved,
  kRouteError,
  kConnectRequest,
  kConnectResponse,
  kConnectError,
  kUnreachable,
  kRejected,
  kEstablished,
  kDisconnected,
  kDeviceRemoval,
  kMulticastJoin,
  kMulticastError,
  kAddrChange,
  kTimewaitExit,
};

constexpr auto NamesOf(CmEventType) {
  using enum CmEventType;
  return std::to_array<Named<CmEventType>>({{kAddrResolved, "ADDR_RESOLVED"},
                                            {kAddrError, "ADDR_ERROR"},
                                            {kRouteResolved, "ROUTE_RESOLVED"},
                                            {kRouteError, "ROUTE_ERROR"},
                                            {kConnectRequest, "CONNECT_REQUEST"},
                                            {kConnectResponse, "CONNECT_RESPONSE"},
                                            {kConnectError, "CONNECT_ERROR"},
                                            {kUnreachable, "UNREACHABLE"},
                                            {kRejected, "REJECTED"},
                                            {kEstablished, "ESTABLISHED"},
                                            {kDisconnected, "DISCONNECTED"},
                                            {kDeviceRemoval, "DEVICE_REMOVAL"},
                                            {kMulticastJoin, "MULTICAST_JOIN"},
                                            {kMulticastError, "MULTICAST_ERROR"},
                                            {kAddrChange, "ADDR_CHANGE"},
                                            {kTimewaitExit, "TIMEWAIT_EXIT"}});
}

// What one side tells the other in a handshake.
struct CmParameters {
  std::uint32_t qp_number = 0;
  std::uint8_t initiator_depth = 0;
  std::uint8_t responder_resources = 0;
  Bytes private_data;
};

struct CmEvent {
  CmEventType type = CmEventType::kAddrResolved;
  std::uint32_t id = 0;  // For a request, the new id.
  int status = 0;        // A negative errno, or the InfiniBand CM's reason for a reject.
  CmParameters parameters;
};

}  // namespace portcap
