#pragma once

#include <string_view>
#include <vector>

#include "portcap/tools/commands/decode/tokens.h"

namespace portcap::decode {

// A test of a line's words, such as "@card & probe of|probe with & !deferred". Each part between
// " & " must hold, in any order. A part holds if the line has one of its phrases, which are in the
// form of Tokens; after "!" it holds if the line has none. "@card", "@module" and "@rdma" stand for
// the lists in pattern.cc.
class Pattern {
 public:
  // Keeps views of `text`.
  explicit Pattern(std::string_view text);

  bool Fits(const Tokens& line) const;

 private:
  struct Part {
    bool wanted = true;
    std::vector<std::string_view> phrases;
  };

  std::vector<Part> parts_;
};

}  // namespace portcap::decode
