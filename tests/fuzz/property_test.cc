// Runs each fuzz target without libFuzzer: on its seeds, on what it has found, and on seeded
// alterations.

#include <unistd.h>

#include <csignal>
#include <cstring>

#include "portcap/base/file.h"
#include "portcap/base/test_setting.h"
#include "portcap/base/testing.h"
#include "portcap/tests/fuzz/mutator.h"

namespace portcap::fuzz {

static void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

namespace {

// While this lives, a crash prints the seed.
class SeedNote {
 public:
  explicit SeedNote(std::uint32_t seed) {
    std::snprintf(Text().data(), Text().size(), "PORTCAP_SEED=%u\n", seed);
    for (const int signal : kCrashes) std::signal(signal, Print);
  }
  ~SeedNote() {
    for (const int signal : kCrashes) std::signal(signal, SIG_DFL);
  }

 private:
  static constexpr int kCrashes[] = {SIGABRT, SIGSEGV, SIGFPE, SIGTERM};  // The last is a timeout.

  static std::array<char, 32>& Text() {
    static std::array<char, 32> text{};
    return text;
  }

  static void Print(int signal) {
    std::ignore = write(STDERR_FILENO, Text().data(), std::strlen(Text().data()));
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
};

class PropertyTest : public testing::TestWithParam<Target> {};

TEST_P(PropertyTest, HoldsForTheSeedsAndTheFinds) {
  const Target& target = GetParam();
  for (int number = 0; const std::string& seed : target.seeds()) {
    ++number;
    EXPECT_NO_THROW(target.run(seed)) << "seed-" << number;
  }
  const auto finds = std::filesystem::path("tests/fuzz/finds") / target.name;
  for (const std::string& name : ListDirectory(finds).value_or({})) {
    EXPECT_NO_THROW(target.run(Must(ReadFile(finds / name)))) << name;
  }
}

TEST_P(PropertyTest, HoldsForAlteredSeeds) {
  const Target& target = GetParam();
  const Mutator mutator(target.form, target.seeds());
  const auto first = Setting<std::uint32_t>("PORTCAP_SEED", 1);
  const auto runs = Setting<std::uint32_t>("PORTCAP_RUNS", 200);
  for (std::uint32_t seed = first; seed - first < runs; ++seed) {
    const SeedNote note(seed);
    ASSERT_NO_THROW(target.run(mutator.Generate(seed))) << "PORTCAP_SEED=" << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(Each, PropertyTest, testing::ValuesIn(Targets()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace portcap::fuzz
