#pragma once

#include <array>
#include <cstdint>

#include "portcap/base/names.h"

namespace portcap {

// Numbered as rdma_cm numbers them.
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

}  // namespace portcap
