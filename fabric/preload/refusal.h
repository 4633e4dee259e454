#pragma once

#include <cerrno>
#include <cstddef>

// The two ways in which a verb fails.
namespace portcap::fabric::preload {

inline int Refused(int os_error = EOPNOTSUPP) { return errno = os_error; }

inline std::nullptr_t NoObject(int os_error = EOPNOTSUPP) {
  errno = os_error;
  return nullptr;
}

}  // namespace portcap::fabric::preload
