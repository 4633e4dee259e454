#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "portcap/base/result.h"
#include "portcap/fabric/verbs_options.h"

namespace portcap::cli {

// All but those that are named. "all" names every one.
Result<std::vector<fabric::Check>> ChecksWithout(const std::vector<std::string>& names);

// The mistakes that a run's programs have made. Thread-safe.
class Findings {
 public:
  // Shows the first few of each kind on stderr, and counts all.
  void Add(pid_t process, std::string_view host, const fabric::Finding& finding);

  // As in "3 buffer-reuse, 1 cq-overrun". Empty if there are none.
  std::string Summary() const;

  // Fails if one of them can corrupt data.
  Result<void> Judge() const;

 private:
  mutable std::mutex mutex_;
  std::map<fabric::Check, std::uint64_t> counts_;
};

}  // namespace portcap::cli
