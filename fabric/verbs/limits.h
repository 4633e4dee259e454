#pragma once

#include <cstdint>

#include "portcap/fabric/transport/memory_cursor.h"

// What every software device offers. Read depths and MTUs are the port table's.
namespace portcap::fabric::verbs {

inline constexpr std::uint32_t kMaxWorkRequests = 32768;  // In one queue.
using transport::kMaxSges;
inline constexpr std::uint32_t kMaxIwarpReadSges = 1;  // The wire names a single sink.
inline constexpr std::uint64_t kMaxRegionSize = PTRDIFF_MAX;
inline constexpr std::uint32_t kMaxInline = 1024;
inline constexpr int kMaxCqEntries = (1 << 22) - 1;
inline constexpr int kCompletionVectors = 4;

// Of each kind but QPs, on one device in one process.
inline constexpr int kMaxObjects = 1 << 20;

}  // namespace portcap::fabric::verbs
