#pragma once

#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>

// From the attributes that the CM gives to those that verbs take.
namespace portcap {

ibv_ah_attr FromAbi(const ib_uverbs_ah_attr& abi);
ibv_qp_attr FromAbi(const ib_uverbs_qp_attr& abi);

}  // namespace portcap
