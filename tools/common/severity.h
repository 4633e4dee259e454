#pragma once

#include <array>
#include <vector>

#include "portcap/base/names.h"

namespace portcap::cli {

enum class Severity {
  kError,    // Something that is meant to work cannot.
  kWarning,  // Some programs or some peers will fail.
  kNote,     // Also true of healthy hosts.
};

constexpr auto NamesOf(Severity) {
  using enum Severity;
  return std::to_array<Named<Severity>>(
      {{kError, "error"}, {kWarning, "warning"}, {kNote, "note"}});
}

// Within a severity, the order stays.
template <typename Finding>
std::vector<Finding> GravestFirst(const std::vector<Finding>& findings) {
  std::vector<Finding> sorted;
  for (const auto& named : NamesOf(Severity{})) {
    for (const Finding& finding : findings) {
      if (finding.severity == named.first) sorted.push_back(finding);
    }
  }
  return sorted;
}

}  // namespace portcap::cli
