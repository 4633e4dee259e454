#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "portcap/base/error.h"
#include "portcap/tools/commands/decode/log_match.h"

namespace portcap::decode {

struct Cause {
  std::string text;
  std::vector<Transport> only;  // Empty if it holds wherever its meaning does.
};

struct Meaning {
  std::string_view subject;
  std::optional<int> status;
  std::optional<ErrorCode> code;  // The same on every transport. Empty if nothing failed.
  std::string text;
  std::vector<Cause> causes;  // The likeliest first.
  std::string next;
  std::vector<Transport> only;  // Empty for all.
};

// With the causes that can hold on `transport`, or on the one that the match shows.
Meaning Explain(const LogMatch& match, std::optional<Transport> transport = std::nullopt);

// The events and calls for which this status has a meaning of its own.
std::vector<std::string_view> SubjectsWith(int status);

}  // namespace portcap::decode
