#pragma once

#include <cerrno>

#include "portcap/consumer/environment.h"

namespace portcap {

// Linux gives EPERM for a limit of zero.
inline bool IsShortOfLockedMemory(const Error& error) {
  return error.code == ErrorCode::kSystem && (error.os_error == ENOMEM || error.os_error == EPERM);
}

// Calls `make`, and if that lacks locked memory, once more after the environment has freed some.
template <typename Make>
auto MakeLocked(const Environment& environment, const Make& make) {
  auto made = make();
  if (made || !IsShortOfLockedMemory(made.error()) || !environment.free_locked_memory) return made;
  environment.free_locked_memory();
  return make();
}

}  // namespace portcap
