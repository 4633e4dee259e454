#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "portcap/addr/link_addresses.h"
#include "portcap/tools/commands/compare/named_snapshot.h"

// Snapshots do not say how hosts are cabled. This works out which ports are meant to talk, without
// trying every pair.
namespace portcap::compare {

// An active port that has a connection manager.
struct End {
  const NamedSnapshot* member = nullptr;
  const Port* port = nullptr;
  std::vector<LinkAddress> addresses;
};

using Ends = std::vector<const End*>;

// Whether each has a route to the other that leaves by its own port.
bool AreRouted(const End& a, const End& b);

// It points into the members.
class Networks {
 public:
  explicit Networks(std::span<const NamedSnapshot> members);
  Networks(const Networks&) = delete;
  Networks& operator=(const Networks&) = delete;

  // The ports that have one name and one transport.
  struct Rail {
    Ends ends;
    const End* model = nullptr;  // One in the commonest subnet. Null if none has an address.
    Ends cut_off;                // Those with addresses, but no route to or from the model.
  };

  const std::vector<End>& ends() const { return ends_; }  // A host's are together.
  const std::vector<Rail>& rails() const { return rails_; }
  const std::map<std::string, Ends>& subnets() const { return subnets_; }

  // Ports of one transport that share a subnet, or a rail and a route. InfiniBand needs no route.
  std::vector<Ends> Islands() const;

 private:
  void AddRail(Ends ends);

  std::vector<End> ends_;
  std::vector<Rail> rails_;
  std::map<std::string, Ends> subnets_;
};

}  // namespace portcap::compare
