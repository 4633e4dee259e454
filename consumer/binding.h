#pragma once

#include <infiniband/verbs.h>

#include "portcap/addr/resolve.h"
#include "portcap/ucma/cm_id.h"

// From what the CM reports of an id to the terms of the table and of verbs.
namespace portcap {

// Whether the id is on this path's port and source address.
bool IsOn(const Path& path, const CmBinding& binding);

// The path that an id is really on. `host` fills in the details.
Result<Path> PathOf(const Host& host, const CmBinding& binding);

ibv_ah_attr FromAbi(const ib_uverbs_ah_attr& abi);
ibv_qp_attr FromAbi(const ib_uverbs_qp_attr& abi);

}  // namespace portcap
