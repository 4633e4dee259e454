#pragma once

#include <algorithm>
#include <cstring>
#include <exception>
#include <initializer_list>
#include <string_view>

#include "portcap/base/clock.h"
#include "portcap/base/result.h"
#include "portcap/consumer/c/portcap.h"

// What every function of the C API does on the way in and out.
namespace portcap::c {

// Keeps the error for portcap_cause and portcap_remedy.
portcap_status Report(const Error& error) noexcept;
portcap_status Report(const std::exception& exception) noexcept;

// `body` returns a Result<void>, and runs only if none of `required` is null. The unwinding of
// pthread_cancel is no std::exception, and so passes through.
template <typename Body>
portcap_status Guard(std::initializer_list<const void*> required, const Body& body) try {
  if (std::ranges::count(required, nullptr) > 0) {
    return Report(Error{
        .code = ErrorCode::kInvalidArgument,
        .cause = "a required pointer is null",
        .remedy = "check the arguments; an id has a device only once its address is resolved"});
  }
  const Result<void> outcome = body();
  return outcome ? PORTCAP_OK : Report(outcome.error());
} catch (const std::exception& exception) {
  return Report(exception);
}

inline Duration TimeoutOf(int milliseconds) {
  return milliseconds < 0 ? kForever : std::chrono::milliseconds(milliseconds);
}

// The caller's struct may be of an older or a newer version.
template <typename Struct>
void Deliver(const Struct& value, Struct* out, std::size_t size) {
  std::memset(out, 0, size);
  std::memcpy(out, &value, std::min(size, sizeof value));
}

// `field` starts out as zeros.
template <std::size_t kSize>
void SetText(char (&field)[kSize], std::string_view text) {
  text.copy(field, kSize - 1);
}

}  // namespace portcap::c
