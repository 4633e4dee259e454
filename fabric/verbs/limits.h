#pragma once

#include <cstdint>

#include "portcap/fabric/port_options.h"
#include "portcap/fabric/transport/memory_cursor.h"

// What every software device offers. Read depths and MTUs are the port table's, and the sizes of
// queues are in its QueueLimits.
namespace portcap::fabric::verbs {

using transport::kMaxSges;
static_assert(QueueLimits{}.sges == kMaxSges);
inline constexpr std::uint32_t kMaxIwarpReadSges = 1;  // The wire names a single sink.
inline constexpr std::uint64_t kMaxRegionSize = PTRDIFF_MAX;
inline constexpr std::uint32_t kMaxInline = QueueLimits{}.inline_data;
inline constexpr int kCompletionVectors = 4;

// Of each kind but QPs, on one device in one process.
inline constexpr int kMaxObjects = 1 << 20;

}  // namespace portcap::fabric::verbs
