#pragma once

#include <string_view>

#include "portcap/base/result.h"

// A want of descriptors says nothing about what was being read, so it must not pass for an answer.
namespace portcap {

bool IsOutOfDescriptors(const Error& error);

// Fails unless a few more files can be opened now. For work that would fail quietly without them,
// as libibverbs does when it loads providers. `action` completes "cannot ...".
Result<void> CheckSpareDescriptors(std::string_view action);

// Keeps the numbers of closed standard streams from being given to other files, which would then
// receive the program's output. To use such a stream is still an error, and children lack it still.
void ReserveStandardDescriptors();

}  // namespace portcap
