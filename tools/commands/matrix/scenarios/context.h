#pragma once

#include <fmt/core.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "portcap/base/process/process.h"
#include "portcap/consumer/connect.h"
#include "portcap/consumer/listener.h"
#include "portcap/ucma/cm_id.h"

namespace portcap::matrix {

// A role's output is its log. Lines that start with these are also read by the runner.
inline constexpr std::string_view kObservedMark = "observed: ";
inline constexpr std::string_view kFailedMark = "failed: ";

// For anything that should happen promptly, on an emulated CPU that others compete for.
inline constexpr Duration kTimeout = std::chrono::seconds(20);

// What a role of a built-in scenario is given: its cell, from the PORTCAP_* variables.
struct ScenarioContext {
  static Result<ScenarioContext> FromVariables();

  Environment environment;
  Port port;  // As it was when the role started.
  Protocol expected_protocol = Protocol::kUnknown;
  std::string netdev;
  IpAddress address;
  Endpoint server;
  bool two_guests = false;
  bool own_stack = false;          // One of the two is on portcap's, and not on the kernel's.
  std::optional<std::string> rig;  // The script; empty outside a guest.

  bool has_data_path() const { return port.device.can_open == true; }

  Result<std::shared_ptr<const Host>> ReadHost() const { return environment.host->Current(); }

  // What `portcap route` says of the server's address now.
  Result<Path, NoPath> Route() const;

  // Waits for Route() to give a usable path by the named port.
  Result<Path> AwaitRoute(std::string_view port_name) const;

  Result<Process> StartRig(std::string_view action, std::string_view argument = "") const;
  static Result<void> FinishRig(Process process);
  Result<void> Rig(std::string_view action, std::string_view argument = "") const;
};

// Records how this transport behaves, for the table of differences. `value` must be the same in
// every run.
void Observe(std::string_view what, std::string_view value);

// How an attempt ended, in the CM's own terms: "REJECTED, status 8" or "call fails, EINVAL".
std::string RawEnding(const ConnectError& error);

Result<void> Expect(bool holds, std::string_view claim);

template <typename T>
std::string Show(const T& value) {
  if constexpr (NamedEnum<T>) {
    return std::string(NameOf(value));
  } else if constexpr (requires { value.ToString(); }) {
    return value.ToString();
  } else if constexpr (requires { value.has_value(); }) {
    return value ? Show(*value) : "none";
  } else {
    return fmt::format("{}", value);
  }
}

template <typename Got, typename Wanted>
Result<void> ExpectEqual(std::string_view what, const Got& got, const Wanted& wanted) {
  if (got == wanted) return {};
  return Error{.code = ErrorCode::kWrongResult,
               .cause = fmt::format("{} is {}, not {}", what, Show(got), Show(wanted))};
}

template <typename T, typename E>
Result<void> ExpectFailure(std::string_view what, const Result<T, E>& result, ErrorCode code) {
  if (!result && result.error().code == code) return {};
  return Error{.code = ErrorCode::kWrongResult,
               .cause = fmt::format("{} should fail with {}, but {}", what, NameOf(code),
                                    result ? "succeeded" : "gave: " + result.error().cause)};
}

}  // namespace portcap::matrix
