#pragma once

#include <infiniband/verbs.h>

#include <memory>

#include "portcap/addr/host.h"
#include "portcap/base/result.h"

// From a caller's context and port number to the table's row. Thread-safe.
namespace portcap::c {

Result<std::shared_ptr<const Host>> CurrentHost();
Result<const Port*> PortOf(const Host& host, ibv_context* context, int number);

// The row as it is now.
Result<std::shared_ptr<const Port>> CurrentPort(ibv_context* context, int number);

// The row as it once was, for what the kernel fixes when a device appears: the flags and limits.
// Once all of those have been read, this takes no lock, system call or memory.
Result<std::shared_ptr<const Port>> FixedPort(ibv_context* context, int number);

}  // namespace portcap::c
