#pragma once

#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "portcap/tools/commands/compare/findings.h"
#include "portcap/tools/commands/compare/networks.h"

// What the checks behind FindConflicts share.
namespace portcap::compare {

struct Class {
  std::string value;
  Ends ends;

  const End& first() const { return *ends.front(); }
  bool SpansHosts() const { return ends.front()->member != ends.back()->member; }
};

// The largest first. An end whose value is empty is in none.
std::vector<Class> Classify(const Ends& ends,
                            const std::function<std::string(const End&)>& value_of);

// Findings that differ only in their ports, and in the hosts of their largest side, become one.
class Report {
 public:
  void Add(Finding finding);
  void Add(Finding finding, const std::vector<Class>& classes);  // They become its sides.

  std::vector<Finding> Take() &&;

 private:
  std::vector<Finding> findings_;
  std::map<std::tuple<std::string, std::string, std::vector<Side>>, std::size_t> places_;
};

// For ports that are meant to talk.
void CheckMtus(const Ends& island, Report& report);
void CheckRoceVersions(const Ends& island, Report& report);
void CheckInfiniBandSubnet(const Ends& island, Report& report);
void CheckPartitions(const Ends& island, Report& report);
void CheckIpoibPartition(const std::string& subnet, const Ends& ends, Report& report);

}  // namespace portcap::compare
