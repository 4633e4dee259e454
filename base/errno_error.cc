#include "portcap/base/errno_error.h"

#include <array>
#include <cerrno>

namespace portcap {
namespace {

struct Meaning {
  int os_error;
  ErrorCode code;
  std::string_view remedy;
};

constexpr auto kMeanings = std::to_array<Meaning>({
    {EACCES, ErrorCode::kInvalidArgument, "use a port number of 1024 or above"},
    {EADDRINUSE, ErrorCode::kAddressInUse, "use another port number, or 0 for a free one"},
    {EADDRNOTAVAIL, ErrorCode::kAddressNotLocal, "use another address or port number"},
    {EAGAIN, ErrorCode::kUnavailable, "try again later"},
    {ECONNREFUSED, ErrorCode::kNoListener, "start the listener first"},
    {EHOSTUNREACH, ErrorCode::kNoRoute, "add a route to that address"},
    {EMFILE, ErrorCode::kUnavailable, "close some, or let ids share a channel"},
    {ENETUNREACH, ErrorCode::kNoRoute, "add a route to that address"},
    {ENOBUFS, ErrorCode::kUnavailable, "read the events that are waiting"},
    {ENODEV, ErrorCode::kNoRdmaPort, "use an address of a port that `portcap ports` lists"},
    {ENOMEM, ErrorCode::kUnavailable, "destroy some, or use more processes"},
    {ENOSYS, ErrorCode::kUnsupported, "do without it on this port"},
    {ENXIO, ErrorCode::kDeviceRemoved, "destroy the id, and start again with a new one"},
});

}  // namespace

Error ErrnoError(int os_error, std::string_view cause) {
  Meaning meaning{os_error, ErrorCode::kInvalidArgument, "check the call and those before it"};
  for (const Meaning& known : kMeanings) {
    if (known.os_error == os_error) meaning = known;
  }
  return {meaning.code, std::string(cause), std::string(meaning.remedy), os_error};
}

}  // namespace portcap
