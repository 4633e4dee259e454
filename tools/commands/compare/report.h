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

// The classes that clash with any class on another host, their own included. Every pair is tried,
// each class by its first end, so that other hosts cannot hide a fault between two.
std::vector<Class> Clashing(std::vector<Class> classes,
                            const std::function<bool(const End&, const End&)>& clash);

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

// A route is slow to look up, so in a large network each end is tried against only so many others.
std::size_t PeersToTry(std::size_t ends);
void NoteUntriedPairs(Report& report);

}  // namespace portcap::compare
