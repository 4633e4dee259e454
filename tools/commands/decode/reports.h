#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "portcap/tools/commands/decode/meanings.h"

namespace portcap::decode {

// One failure, however many lines report it.
struct Report {
  LogMatch match;
  Meaning meaning;
  std::string line;  // The first.
  std::size_t count = 0;
};

struct Decoded {
  // In order of first appearance, as the first failure tends to cause the rest.
  std::vector<Report> reports;
  bool stopped = false;  // There were too many, so the rest of the text was not read.
};

// Whether the text has several lines. A single line may also be a bare code.
bool IsLog(std::string_view text);

Decoded Decode(std::string_view text, std::optional<Transport> transport = std::nullopt);

}  // namespace portcap::decode
