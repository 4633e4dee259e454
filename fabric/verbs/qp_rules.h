#pragma once

#include <infiniband/verbs.h>

#include "portcap/fabric/verbs/adapter.h"

namespace portcap::fabric::verbs {

// What ibv_modify_qp makes of a QP's attributes, its state among them. It changes nothing itself.
//
// iWARP's idle, closing and terminate states show as INIT, SQD and SQE. Only its CM reaches RTS,
// and a move that means nothing there succeeds and stays put.
Result<ibv_qp_attr> Modified(const Adapter& adapter, ibv_qp_type type, const ibv_qp_attr& now,
                             const ibv_qp_attr& wanted, unsigned mask);

}  // namespace portcap::fabric::verbs
