#pragma once

#include <set>

#include "portcap/fabric/description.h"
#include "portcap/fabric/file/host_builder.h"
#include "portcap/fabric/file/node.h"
#include "portcap/fabric/file/wiring.h"

namespace portcap::fabric::file {

// The host in the snapshot that `node` names, called `name`, with its ports plugged in. The
// snapshots of one fabric share a limit, and `bytes_read` is how much of it they have used.
Result<HostDescription> ReadSnapshotHost(const Node& node, const std::string& name, Wiring& wiring,
                                         std::size_t& bytes_read);

// Numbers its devices if the snapshot does not. Each keeps its node GUID and adds it to `taken`,
// unless it has none or that one is taken; then it gets one made from `serial`.
void IdentifyDevices(Host& host, Serial serial, std::set<Guid>& taken);

}  // namespace portcap::fabric::file
