#pragma once

#include "portcap/cma/network.h"
#include "portcap/fabric/topology.h"

// The subnet administrator of every InfiniBand wire, answering as cma::Network says. It keeps no
// records: each group exists in each partition.
namespace portcap::fabric {

Result<ib::PathRecord> AnswerPathQuery(const Topology& topology, const FabricPort& asker,
                                       ib::PathRecord wanted);

Result<cma::Group> AnswerJoin(const FabricPort& asker, cma::Group wanted);

}  // namespace portcap::fabric
