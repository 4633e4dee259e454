#pragma once

#include "portcap/tools/commands/matrix/testbed.h"

namespace portcap::matrix {

// An interactive bash in the cell's guest, or in the client's of two. Returns its exit status.
Result<int> RunShell(const Cell& cell, const lab::Kernel& kernel, const lab::GuestOptions& options);

}  // namespace portcap::matrix
