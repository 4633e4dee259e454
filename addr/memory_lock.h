#pragma once

#include <cstdint>
#include <optional>

#include "portcap/base/json.h"

namespace portcap {

// RLIMIT_MEMLOCK in bytes. Empty is unlimited.
struct MemoryLock {
  std::optional<std::int64_t> soft;
  std::optional<std::int64_t> hard;
  bool exempt = false;  // The process has CAP_IPC_LOCK, outside any user namespace.
};

inline void Describe(Json& json, MemoryLock& limit) {
  json.Field("soft", limit.soft);
  json.Field("hard", limit.hard);
  json.Field("exempt", limit.exempt);
}

}  // namespace portcap
