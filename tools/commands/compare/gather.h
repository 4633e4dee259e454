#pragma once

#include <span>
#include <string>
#include <vector>

#include "portcap/base/error.h"
#include "portcap/tools/commands/compare/named_snapshot.h"

namespace portcap::compare {

struct Gathered {
  std::vector<NamedSnapshot> members;  // In the order given.
  std::vector<Error> failures;
  std::vector<std::string> notes;
  std::vector<std::string> silent;  // The labels of hosts that sent text, but no snapshot.
};

// Every snapshot in these files, in the files of these directories, and for "-" in standard input.
// One that cannot be read hides no other.
Gathered Gather(std::span<const std::string> paths);

// Whether two snapshots are of one host, at two times.
bool AreOneHost(const Host& a, const Host& b);

}  // namespace portcap::compare
