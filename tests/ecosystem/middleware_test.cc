// UCX, libfabric and Open MPI between two hosts. Each must pass, and then fail on a wire that drops
// its data, which shows that the data took the fabric.

#include <fmt/core.h>

#include <functional>
#include <tuple>

#include "portcap/base/environment.h"
#include "portcap/tests/ecosystem/peers.h"

namespace portcap::sim {
namespace {

struct Job {
  std::string script;
  std::string last_words;
  int hosts = 2;
};

void ExpectToNeedTheWire(const Job& job, const std::string& protocol, Packager packager) {
  // Each host has one port, so a program has no other way.
  const std::string fabric = fmt::format("{}:{}", protocol, job.hosts);
  const auto start = std::chrono::steady_clock::now();
  const ProcessResult passed =
      Sim({"--fabric", fabric, "--require-attach", "--", "bash", "-c", job.script},
          EnvironmentOf(packager));
  const auto taken = std::chrono::steady_clock::now() - start;
  ASSERT_THAT(passed, Ends(0, job.last_words));
  EXPECT_THAT(passed.errors, testing::Not(testing::HasSubstr("findings")));

  // Some of these programs try for ever. The CM's messages are short, and still get through.
  const auto limit = std::chrono::ceil<std::chrono::milliseconds>(2 * taken).count() + 500;
  const ProcessResult control =
      Sim({"--fabric", fabric, "--run-timeout", fmt::format("{}ms", limit), "--", "bash", "-c",
           "portcap sim ctl loss rail0 100% --larger-than 900 || exit 0\n" + job.script},
          EnvironmentOf(packager));
  EXPECT_NE(control.status, 0);
  EXPECT_THAT(control.output, testing::Not(testing::HasSubstr(job.last_words)));
}

// The two meet over TCP. With --server, sim would wait 5 s, since these listen before they use
// RDMA.
std::string Pair(const std::string& command) {
  return fmt::format(R"({0} & server=$!
      until ss -Hltnp | grep -q "pid=$server,"; do kill -0 $server || exit; sleep 0.02; done
      PORTCAP_HOST=n2 {0} $PORTCAP_SERVER_ADDRESS && wait $server)",
                     command);
}

struct Program {
  std::string name;
  Job job;
};

void PrintTo(const Program& program, std::ostream* out) { *out << program.name; }

Program Ucx(const std::string& name, const std::string& settings) {
  return {"ucx_" + name,
          {Pair(settings + " ucx_perftest -t tag_bw -s 20000 -n 100 -w 10"), "Final:"}};
}

// ucx_perftest never connects by address. This client repeats its call until the server listens.
Program UcxOverRdmacm() {
  return {"ucx_rdmacm",
          {R"(export UCX_TLS=rc UCX_SOCKADDR_TLS_PRIORITY=rdmacm
              io_demo -q -d 20000 >/dev/null &
              PORTCAP_HOST=n2 io_demo -q -d 20000 -i 50 -y 0.05 $PORTCAP_SERVER_ADDRESS)",
           "Client exit with status 'OK'"}};
}

Program Libfabric(const std::string& endpoint, const std::string& provider) {
  return {"libfabric_" + endpoint,
          {Pair(fmt::format("fi_pingpong -c -I 20 -S 1000 -e {} -p '{}'", endpoint, provider)),
           "usec/xfer"}};
}

std::vector<Program> Programs() {
  return {Ucx("rc", "UCX_TLS=rc"),    Ucx("ud", "UCX_TLS=ud"),
          Ucx("unaided", ""),         UcxOverRdmacm(),
          Libfabric("msg", "verbs"),  Libfabric("rdm", "verbs;ofi_rxm"),
          Libfabric("dgram", "verbs")};
}

auto Protocols() { return testing::Values("infiniband", "roce"); }

class PairTest : public testing::TestWithParam<std::tuple<Packager, Program, std::string>> {};

TEST_P(PairTest, NeedsTheWire) {
  const auto& [packager, program, protocol] = GetParam();
  if (!PrefixOf(packager)) GTEST_SKIP() << kNoConda;
  ExpectToNeedTheWire(program.job, protocol, packager);
}

INSTANTIATE_TEST_SUITE_P(, PairTest,
                         testing::Combine(testing::Values(Packager::kDebian, Packager::kCondaForge),
                                          testing::ValuesIn(Programs()), Protocols()),
                         [](const auto& info) {
                           return fmt::format("{}_{}_{}", NameOf(std::get<0>(info.param)),
                                              std::get<1>(info.param).name,
                                              std::get<2>(info.param));
                         });

class OpenMpiTest : public testing::TestWithParam<std::tuple<std::string, int>> {
 protected:
  void SetUp() override {
    if (GetEnv("PORTCAP_SLOW").empty()) GTEST_SKIP() << "only tools/test --full installs Open MPI";
    ASSERT_THAT(Compile("mpicc collectives.c -o collectives"), Ends(0, ""));
  }

  // One mpirun starts all the ranks, and each moves to a host of its own.
  static void ExpectCollectivesWith(const std::string& options) {
    const auto& [protocol, hosts] = GetParam();
    const std::string script = fmt::format(
        "mpirun --oversubscribe -np {} {} "
        "sh -c 'PORTCAP_HOST=n$((OMPI_COMM_WORLD_RANK + 1)) exec collectives'",
        hosts, options);
    ExpectToNeedTheWire({script, fmt::format("verified on {} ranks", hosts), hosts}, protocol,
                        Packager::kDebian);
  }
};

TEST_P(OpenMpiTest, OverUcx) {
  ExpectCollectivesWith("--mca pml ucx --mca pml_ucx_devices any --mca pml_ucx_tls any");
}

TEST_P(OpenMpiTest, OverLibfabric) {
  ExpectCollectivesWith(
      "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'verbs;ofi_rxm'");
}

INSTANTIATE_TEST_SUITE_P(, OpenMpiTest, testing::Combine(Protocols(), testing::Values(2, 16)),
                         [](const auto& info) {
                           return fmt::format("{}_{}_hosts", std::get<0>(info.param),
                                              std::get<1>(info.param));
                         });

}  // namespace
}  // namespace portcap::sim
