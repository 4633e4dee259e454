#pragma once

#include <functional>
#include <vector>

#include "portcap/addr/host.h"
#include "portcap/fabric/host/netlink_socket.h"
#include "portcap/fabric/hub/qp_resource.h"

// NETLINK_RDMA, for a Host whose devices all have an index.
namespace portcap::fabric::host {

using QpLister = std::function<std::vector<QpResource>()>;

// Devices, ports, device nodes and QPs can be read. Nothing can be changed.
NetlinkAnswer AnswerNldev(const Host& host, const QpLister& list_qps, const NetlinkQuery& query);

std::vector<NetlinkNotice> NldevNotices(const Host& before, const Host& after);

}  // namespace portcap::fabric::host
