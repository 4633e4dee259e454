#pragma once

#include <array>
#include <string>
#include <string_view>

#include "portcap/base/names.h"

namespace portcap {

// One vocabulary for every transport.
enum class ErrorCode {
  kInvalidArgument,
  kInvalidFile,
  kNoRoute,
  kNoRdmaPort,
  kNoGid,
  kNoPkey,
  kPortDown,
  kAddressNotLocal,
  kAddressInUse,
  kUnsupported,
  kUnavailable,
  kNoListener,
  kRejected,
  kUnreachable,
  kTimedOut,
  kDisconnected,
  kDeviceRemoved,
  kTransferFailed,
  kWrongResult,
  kCancelled,
  kSystem,
  kUnconfirmed,
};

constexpr auto NamesOf(ErrorCode) {
  using enum ErrorCode;
  return std::to_array<Named<ErrorCode>>({
      {kInvalidArgument, "invalid_argument"},
      {kInvalidFile, "invalid_file"},
      {kNoRoute, "no_route"},
      {kNoRdmaPort, "no_rdma_port"},
      {kNoGid, "no_gid"},
      {kNoPkey, "no_pkey"},
      {kPortDown, "port_down"},
      {kAddressNotLocal, "address_not_local"},
      {kAddressInUse, "address_in_use"},
      {kUnsupported, "unsupported"},
      {kUnavailable, "unavailable"},
      {kNoListener, "no_listener"},
      {kRejected, "rejected"},
      {kUnreachable, "unreachable"},
      {kTimedOut, "timed_out"},
      {kDisconnected, "disconnected"},
      {kDeviceRemoved, "device_removed"},
      {kTransferFailed, "transfer_failed"},
      {kWrongResult, "wrong_result"},
      {kCancelled, "cancelled"},
      {kSystem, "system"},
      {kUnconfirmed, "unconfirmed"},
  });
}

struct [[nodiscard]] Error {
  ErrorCode code = ErrorCode::kSystem;  // What a program branches on.
  std::string cause;                    // What was observed, with names and values.
  std::string remedy;                   // What a person does next.
  int os_error = 0;                     // The errno behind it, if there is one.

  bool operator==(const Error&) const = default;
};

// "Connection refused", from an errno.
std::string ErrnoText(int os_error);

// A failed system call. `action` completes "cannot ...".
Error SystemError(std::string_view action, int os_error);

}  // namespace portcap
