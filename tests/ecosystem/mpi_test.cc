// MPI jobs, whose launchers start a daemon on each host.

#include <fmt/core.h>

#include <tuple>

#include "portcap/base/text.h"
#include "portcap/tests/ecosystem/jobs.h"

namespace portcap::sim {
namespace {

// By itself, Open MPI takes UCX only for Mellanox's cards, and Debian turns it and libfabric off.
constexpr const char* kOverUcx = "--mca pml ucx --mca pml_ucx_devices any --mca pml_ucx_tls any";
constexpr const char* kOverLibfabric =
    "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'verbs;ofi_rxm'";

class MpiTest : public testing::TestWithParam<std::tuple<std::string, int>> {
 protected:
  void SetUp() override {
    if (!IsFullRun()) GTEST_SKIP() << kOnlyInFullRun;
    ASSERT_THAT(Compile("mpicc.openmpi collectives.c -o collectives"), Ends(0, ""));
  }

  static const std::string& protocol() { return std::get<0>(GetParam()); }
  static int hosts() { return std::get<1>(GetParam()); }
  static std::string Cluster() { return fmt::format("{}:{}", protocol(), hosts()); }
  static std::string Verified() { return fmt::format("verified on {} ranks", hosts()); }

  static std::string HostList() {
    std::vector<std::string> names;
    for (int host = 1; host <= hosts(); ++host) names.push_back(fmt::format("n{}", host));
    return Join(names, ",");
  }

  static std::string OpenMpi(const std::string& options) {
    return fmt::format("mpirun.openmpi --host {} {} collectives", HostList(), options);
  }
};

TEST_P(MpiTest, OpenMpiOverUcx) {
  ExpectToNeedTheWire({OpenMpi(kOverUcx), Verified(), hosts()}, protocol());
}

TEST_P(MpiTest, OpenMpiOverLibfabric) {
  ExpectToNeedTheWire({OpenMpi(kOverLibfabric), Verified(), hosts()}, protocol());
}

TEST_P(MpiTest, MpichWithNoSettings) {
  ASSERT_THAT(Compile("mpicc.mpich collectives.c -o mpich_collectives"), Ends(0, ""));
  ExpectToNeedTheWire(
      {fmt::format("mpiexec.mpich -hosts {} mpich_collectives", HostList()), Verified(), hosts()},
      protocol());
}

class TwoHostMpiTest : public MpiTest {};

TEST_P(TwoHostMpiTest, OpenMpiWithoutNamespaces) {
  ExpectToNeedTheWire(
      {.script = OpenMpi(kOverUcx), .last_words = Verified(), .without_namespaces = true},
      protocol());
}

// Whichever way it finds, it is not shared memory.
TEST_P(TwoHostMpiTest, OpenMpiWithNoSettingsNeedsTheWire) {
  if (!CanIsolate()) GTEST_SKIP() << kCannotIsolate;
  EXPECT_THAT(Sim({"--fabric", Cluster(), "--", "sh", "-c", OpenMpi("")}), Ends(0, Verified()));
  const ProcessResult cut = Sim({"--fabric", Cluster(), "--run-timeout", "5s", "--", "sh", "-c",
                                 "portcap sim ctl loss rail0 1 && " + OpenMpi("")});
  EXPECT_NE(cut.status, 0);
  EXPECT_THAT(cut.output, testing::Not(testing::HasSubstr(Verified())));
}

// As in a cluster, the daemons talk over another network, and so can report the failure.
TEST_P(TwoHostMpiTest, PullingACableFailsTheJob) {
  const std::string script = fmt::format(
      R"(set -o pipefail; UCX_NET_DEVICES=hca1:1 UCX_RC_TIMEOUT=50ms {} forever |
         {{ grep -m1 verified && portcap sim ctl port-down hca1/1 --host n2 && cat; }})",
      OpenMpi(fmt::format(
          "{} -x UCX_NET_DEVICES -x UCX_RC_TIMEOUT --mca oob_tcp_if_include 198.18.0.0/22",
          kOverUcx)));
  const ProcessResult run =
      Sim({"--fabric", Cluster() + "x2", "--run-timeout", "40s", "--", "bash", "-c", script});
  EXPECT_THAT(run.status, testing::Not(testing::AnyOf(0, 124)));
  EXPECT_THAT(run, Ends(run.status, Verified()));
  EXPECT_THAT(run, Ends(run.status, "retry counter exceeded"));
}

std::string CaseName(const testing::TestParamInfo<MpiTest::ParamType>& info) {
  return fmt::format("{}_{}_hosts", std::get<0>(info.param), std::get<1>(info.param));
}

INSTANTIATE_TEST_SUITE_P(, MpiTest, testing::Combine(Protocols(), testing::Values(2, 16)),
                         CaseName);
INSTANTIATE_TEST_SUITE_P(, TwoHostMpiTest, testing::Combine(Protocols(), testing::Values(2)),
                         CaseName);

}  // namespace
}  // namespace portcap::sim
