#pragma once

#include <set>
#include <string>

#include "portcap/fabric/file/host_builder.h"
#include "portcap/fabric/file/node.h"
#include "portcap/fabric/file/wiring.h"

namespace portcap::fabric::file {

// Reads one host's netdevs, addresses and routes into a builder, which must outlive it.
class NetworkReader {
 public:
  NetworkReader(const Node& host, HostBuilder& builder);

  // The netdev of a port, with its IPoIB children or its VLANs. Fills in what the port takes from
  // it.
  Result<void> ReadNetdevsOf(Port& port, const Node& node, Segment& segment);

  // Ethernet without RDMA.
  Result<void> ReadLink(const Node& node);

  // After all links.
  Result<void> ReadRoute(const Node& node);

 private:
  // `key` may give it. Otherwise it is `fallback`.
  Result<std::string> NewName(const Node& node, std::string_view key, std::string fallback) const;
  std::string FreeName(std::string_view stem) const;

  // `segment` is null for a link that is on no wire.
  Result<void> ReadAddresses(const Node& node, int link, Segment* segment);
  Result<int> ReadEthernet(const Node& node, const std::string& name, Segment* segment);
  Result<void> ReadIpoib(const Node& node, const Port& port, Segment& segment);
  Result<NextHop> ReadNextHop(const Node& node) const;

  HostBuilder& builder_;
  const Host& host_;
  std::set<std::string> spoken_for_;  // Names that the file gives, which no default may take.
};

// The pkeys of a port's IPoIB children.
Result<std::vector<Pkey>> ChildPkeys(const Node& port);

}  // namespace portcap::fabric::file
