// Hands the one target that is linked in to libFuzzer. The seeds are written to the first corpus
// directory on the command line.

#include <fmt/core.h>

#include <filesystem>

#include "portcap/base/file.h"
#include "portcap/tests/fuzz/mutator.h"

using portcap::fuzz::Mutator;
using portcap::fuzz::Targets;

extern "C" {

std::size_t LLVMFuzzerMutate(char* data, std::size_t size, std::size_t room);

int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  for (const std::filesystem::path corpus : std::span(*argv + 1, *argv + *argc)) {
    if (!is_directory(corpus)) continue;
    for (int number = 0; const std::string& seed : Targets().front().seeds()) {
      const auto written = portcap::ReplaceFile(corpus / fmt::format("seed-{}", ++number), seed);
      portcap::fuzz::Require(static_cast<bool>(written), "the corpus can be written to");
    }
    break;
  }
  return 0;
}

std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t room, unsigned seed) {
  static const Mutator mutator(Targets().front().form, Targets().front().seeds());
  // libFuzzer's own knows what the code has compared the input with, but tends to break its syntax.
  const unsigned one_in = Targets().front().form == portcap::fuzz::Form::kText ? 4 : 2;
  if (seed % one_in == 0) return LLVMFuzzerMutate(data, size, room);
  return mutator.Alter({data, size}, seed).copy(data, room);
}

int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  Targets().front().run({data, size});
  return 0;
}

}  // extern "C"
