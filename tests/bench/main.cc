#include <fmt/format.h>

#include "portcap/tests/bench/contest.h"

int main(int argc, char** argv) try {
  const auto done = portcap::bench::RunSuites({argv + 1, argv + argc});
  if (done) return 0;
  fmt::print(stderr, "bench: {}\n  {}\n", done.error().cause, done.error().remedy);
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench: %s\n", error.what());
  return 1;
}
