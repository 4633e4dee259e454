#pragma once

#include "portcap/addr/host.h"
#include "portcap/base/result.h"

// The calling thread's network namespace, without its ports. What a sandbox forbids is left empty,
// since the ports are worth showing even so. What may work at another try is an error.
namespace portcap {

Result<Host> ReadSystem();

// The same without addresses, routes and rules.
Result<Host> ReadSystemLinks();

}  // namespace portcap
