#pragma once

#include "portcap/addr/host.h"

// What must hold for a Host, wherever it came from.
namespace portcap::fuzz {

// It can be written as a snapshot, and is read back the same. Text that is not UTF-8 cannot be.
void CheckWrittenBack(const Host& host, bool utf8 = true);

// For addresses that it knows of, Resolve gives one of its own ports, or says why not.
void CheckResolves(const Host& host);

}  // namespace portcap::fuzz
