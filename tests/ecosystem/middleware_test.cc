// UCX and libfabric between two hosts.

#include <fmt/core.h>

#include <tuple>

#include "portcap/tests/ecosystem/jobs.h"

namespace portcap::sim {
namespace {

std::string Pair(const std::string& command) { return OverTcp(command, command); }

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

Program WithoutNamespaces(Program program) {
  program.name += "_unshare_denied";
  program.job.without_namespaces = true;
  return program;
}

std::vector<Program> Programs() {
  return {Ucx("rc", "UCX_TLS=rc"),
          Ucx("ud", "UCX_TLS=ud"),
          Ucx("unaided", ""),
          WithoutNamespaces(Ucx("unaided", "")),
          UcxOverRdmacm(),
          Libfabric("msg", "verbs"),
          Libfabric("rdm", "verbs;ofi_rxm"),
          Libfabric("dgram", "verbs")};
}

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

}  // namespace
}  // namespace portcap::sim
