#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "portcap/tests/fuzz/target.h"

namespace portcap::fuzz {

// Alters inputs in ways that tend to get past a parser's first checks. In text it works on values
// and lines, and its dictionary is the seeds' own values and some extreme ones.
class Mutator {
 public:
  Mutator(Form form, std::vector<std::string> seeds);

  // The same arguments give the same result, with any compiler.
  std::string Alter(std::string_view text, std::uint32_t seed) const;

  // One of the seeds, altered a few times.
  std::string Generate(std::uint32_t seed) const;

 private:
  Form form_;
  std::vector<std::string> seeds_;
  std::vector<std::string> words_;
};

}  // namespace portcap::fuzz
