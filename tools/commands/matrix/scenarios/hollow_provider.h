#pragma once

#include "portcap/provider/interfaces.h"

namespace portcap::matrix {

// Verbs objects with nothing behind them. A handshake needs only a unique QP number, so with these
// Connect and Listener work on a device that libibverbs cannot open. Posting fails.
Provider HollowProvider();

// The attributes that a QP has been given, whether it is hollow or real.
ibv_qp_attr AttributesOf(ibv_qp* qp);

}  // namespace portcap::matrix
