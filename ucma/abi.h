#pragma once

#include <rdma/rdma_user_cm.h>

#include "portcap/cma/id.h"

// Between the structs of rdma_ucm ABI 4 and the connection manager's own types.
namespace portcap::ucma {

cma::Parameters FromAbi(const rdma_ucm_conn_param& parameters, const rdma_ucm_ece& ece);
cma::Route FromAbi(const ib_path_rec_data& record);

// Without the id and the uid. The id's QP type picks the form of the parameters.
rdma_ucm_event_resp ToAbi(const cma::Event& event, cma::QpType qp_type);
ib_path_rec_data ToAbi(const cma::Route& route);

// The answers to QUERY_ROUTE, and to QUERY's ADDR and GID.
rdma_ucm_query_route_resp DescribeRoute(const cma::Id& id);
rdma_ucm_query_addr_resp DescribeAddresses(const cma::Id& id, const cma::Quirks& quirks);
rdma_ucm_query_addr_resp DescribeGids(const cma::Id& id, const cma::Quirks& quirks);

// The only kind of path that the ABI gives or takes.
inline constexpr std::uint32_t kPrimaryPathFlags =
    IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL;

}  // namespace portcap::ucma
