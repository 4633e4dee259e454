#pragma once

#include "portcap/provider/provider.h"

namespace portcap {

// The host's real devices, through libibverbs.
Provider IbverbsProvider();

}  // namespace portcap
