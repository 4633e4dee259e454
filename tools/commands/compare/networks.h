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

// An active port.
struct End {
  const NamedSnapshot* member = nullptr;
  const Port* port = nullptr;
  std::vector<LinkAddress> addresses;
};

using Ends = std::vector<const End*>;

// Whether each has a route to the other that leaves by its own port.
bool AreRouted(const End& a, const End& b);

// Whether the prefixes or the managers of two InfiniBand ports are known to differ.
bool InOtherIbSubnets(const End& a, const End& b);

bool CanTalk(Pkey a, Pkey b);

// Whether a program can open the port, and has a GID on it, as far as is known.
bool IsUsable(const HostFacts& subject, const Port& port);

// How strongly the snapshots suggest that two ends can talk.
enum class Closeness { kApart, kUnknown, kRouted, kOneSubnet };
Closeness Affinity(const End& a, const End& b);

// It points into the members.
class Networks {
 public:
  explicit Networks(std::span<const NamedSnapshot> members);
  Networks(const Networks&) = delete;
  Networks& operator=(const Networks&) = delete;

  // The ports of one transport that a job would pair, one of each host. They have one name, or
  // belong to hosts that have no name in common.
  struct Rail {
    Ends ends;
    const End* model = nullptr;  // One in the commonest subnet. Null if none has an address.
    Ends cut_off;                // Those with addresses, but no route to or from the model.
  };

  // Those with a connection manager, less the unusable ones of a host that has others.
  const std::vector<End>& ends() const { return ends_; }  // A host's are together.
  Ends All() const;
  Ends AllWithOthers() const;  // With the ports of known kinds that have no connection manager.
  std::span<const End> Of(const NamedSnapshot* member) const;

  // False if hosts name their ports in too many ways for all to be paired.
  bool all_paired() const { return all_paired_; }
  const std::vector<Rail>& rails() const { return rails_; }
  const std::map<std::string, Ends>& subnets() const { return subnets_; }

  // Ports of one transport that share a subnet, or a rail and a route. InfiniBand needs no route.
  std::vector<Ends> Islands() const;

 private:
  void AddEnds(const NamedSnapshot& member);
  std::vector<Ends> PairUnlikeNames();
  void AddRail(Ends ends);

  std::vector<End> ends_;
  std::vector<End> others_;
  bool all_paired_ = true;
  std::vector<Rail> rails_;
  std::map<std::string, Ends> subnets_;
};

}  // namespace portcap::compare
