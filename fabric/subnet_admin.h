#pragma once

#include "portcap/cma/network.h"
#include "portcap/fabric/topology.h"

// The subnet administrator of every InfiniBand wire, answering as cma::Network says. It keeps no
// records: each group exists in each partition.
namespace portcap::fabric {

Result<cma::ib::PathRecord> AnswerPathQuery(const Topology& topology, const Station& asker,
                                            cma::ib::PathRecord wanted);

Result<cma::Group> AnswerJoin(const Station& asker, cma::Group wanted);

}  // namespace portcap::fabric
