// `sim` with each release of libibverbs, and with one that is still to come.

#include <fmt/core.h>

#include <set>

#include "portcap/base/text.h"
#include "portcap/fabric/preload/unknown_verbs.h"
#include "portcap/tests/ecosystem/peers.h"

namespace portcap::sim {
namespace {

// Without those that only libibverbs' own drivers may call.
std::set<std::string> PublicFunctionsOf(const std::string& library) {
  const ProcessResult listed = RunAsUser(
      {"sh", "-c",
       "nm -D --defined-only " + library + " | sed -n '/PRIVATE/d; s/@.*//; s/.* T //p'"});
  std::set<std::string> names;
  for (const std::string_view name : Split(listed.output, '\n')) {
    if (!name.empty()) names.emplace(name);
  }
  return names;
}

class LibibverbsTest : public testing::TestWithParam<Packager> {
 protected:
  void SetUp() override {
    if (!PrefixOf(GetParam())) GTEST_SKIP() << kNoConda;
  }
};

TEST_P(LibibverbsTest, EveryFunctionIsReplacedOrNeedsNoDevice) {
  std::filesystem::copy_file("fabric/preload/libportcap_sim.so", Scratch() / "libportcap_sim.so",
                             std::filesystem::copy_options::skip_existing);
  const std::string folder = GetParam() == Packager::kDebian ? "/lib/*-linux-gnu" : "/lib";
  std::set<std::string> names =
      PublicFunctionsOf(PrefixOf(GetParam()).value_or("").native() + folder + "/libibverbs.so.1");
  ASSERT_THAT(names, testing::Contains("ibv_reg_mr"));
  for (const std::string& name : PublicFunctionsOf("libportcap_sim.so")) names.erase(name);
  EXPECT_THAT(names, testing::IsSubsetOf(fabric::preload::kVerbsLeftAlone));
}

TEST_P(LibibverbsTest, ItsOwnExampleRuns) {
  EXPECT_THAT(Sim({"--server", "ibv_rc_pingpong -d mixed0 -c -n 50", "--client",
                   "ibv_rc_pingpong -d mixed0 -c -n 50 $PORTCAP_SERVER_ADDRESS"},
                  EnvironmentOf(GetParam())),
              Ends(0, "50 iters"));
}

INSTANTIATE_TEST_SUITE_P(, LibibverbsTest,
                         testing::Values(Packager::kDebian, Packager::kCondaForge),
                         [](const auto& info) { return NameOf(info.param); });

TEST(NewerLibibverbsTest, ItsFunctionsWorkOrAreRefused) {
  const std::optional<std::filesystem::path> prefix = PrefixOf(Packager::kCondaForge);
  if (!prefix) GTEST_SKIP() << kNoConda;
  ASSERT_THAT(Compile(fmt::format("gcc newer_verbs.c -o newer -I {0}/include -L {0}/lib -libverbs",
                                  prefix->native())),
              Ends(0, ""));
  EXPECT_THAT(Sim({"--", "newer"}, EnvironmentOf(Packager::kCondaForge)), Ends(0, "100000 Mb/s"));
}

TEST(NewerLibrdmacmTest, ItsCommandsAreAnswered) {
  const std::optional<std::filesystem::path> prefix = PrefixOf(Packager::kCondaForge);
  if (!prefix) GTEST_SKIP() << kNoConda;
  ASSERT_THAT(Compile(fmt::format("gcc newer_rdmacm.c -o newer_cm -I {0}/include -L {0}/lib "
                                  "-Wl,-rpath-link,{0}/lib -lrdmacm",
                                  prefix->native())),
              Ends(0, ""));
  // The events are USER, ADDRINFO_RESOLVED and ADDRINFO_ERROR.
  EXPECT_THAT(Sim({"--", "newer_cm"}, EnvironmentOf(Packager::kCondaForge)),
              Ends(0,
                   "18 7 0x123456789\n16 0 192.0.2.2\n"
                   "17 -2\n"));
}

TEST(LaterLibibverbsTest, AnUnknownFunctionIsNamed) {
  ASSERT_THAT(Compile("gcc -O2 -shared -fPIC later_libibverbs.c -o libibverbs_later.so"),
              Ends(0, ""));
  for (const std::string function : {"ibv_later_call", "ibv_later_tail_call"}) {
    ASSERT_THAT(Compile("gcc later_caller.c -o later ./libibverbs_later.so -libverbs -DFUNCTION=" +
                        function),
                Ends(0, ""));
    EXPECT_THAT(Sim({"--", "later"}), Ends(1, "that sim does not know: " + function + "\n"));
  }
}

}  // namespace
}  // namespace portcap::sim
