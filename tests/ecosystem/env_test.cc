// What `portcap env` says of a replayed host, against what UCX and libfabric do there.

#include <fmt/core.h>

#include <tuple>

#include "portcap/base/file.h"
#include "portcap/tests/ecosystem/jobs.h"

namespace portcap::sim {
namespace {

// Each port's table makes another rule of UCX decide. The rails have no route between them.
constexpr const char* kPorts = R"(port = [
  {{ name = "v4/1", protocol = "roce", wire = "w0", addresses = ["10.0.0.{0}/24", "10.0.1.{0}/24"] }},
  {{ name = "v6first/1", protocol = "roce", wire = "w1", addresses = ["fd00:1::{0}/64", "10.1.0.{0}/24"] }},
  {{ name = "v6only/1", protocol = "roce", wire = "w2", addresses = ["fd00:2::{0}/64"] }},
  {{ name = "bare/1", protocol = "roce", wire = "w3" }},
  {{ name = "v1only/1", protocol = "roce", wire = "w4", roce_versions = [1], addresses = ["10.4.0.{0}/24"] }},
  {{ name = "pod/1", protocol = "roce", wire = "w5", addresses = ["10.5.0.{0}/24"] }},
  {{ name = "limited/1", protocol = "infiniband", wire = "w6", pkeys = [0x7fff, 0x8002, 0x8003], child = [{{ pkey = 0x8003, addresses = ["10.6.0.{0}/24"] }}] }},
  {{ name = "iwarp/1", protocol = "iwarp", wire = "w7", addresses = ["10.7.0.{0}/24"] }}]
)";

// Takes a snapshot of each host, and empties GID slots 0 and 1 of one port, as a pod has them.
constexpr const char* kReplay = R"sh(echo 'format = 1' >replay.toml
for host in a b; do
  portcap snapshot --fabric described.toml --host $host |
    jq '(.ports[] | select(.name == "pod/1") | .gids) |= .[2:]' >$host.json
  printf '[[host]]\nname = "%s"\nsnapshot = "%s.json"\n' $host $host >>replay.toml
done)sh";

class EnvTest : public testing::TestWithParam<Packager> {
 protected:
  void SetUp() override {
    if (!PrefixOf(GetParam())) GTEST_SKIP() << kNoConda;
    std::string text = "format = 1\n";
    for (int wire = 0; wire < 8; ++wire) text += fmt::format("[[wire]]\nname = 'w{}'\n", wire);
    text += "[[host]]\nname = 'a'\n" + fmt::format(kPorts, 1) + "[[host]]\nname = 'b'\n" +
            fmt::format(kPorts, 2);
    Must(ReplaceFile(Scratch() / "described.toml", text));
    ASSERT_THAT(RunAsUser({"bash", "-ec", kReplay}), Ends(0, ""));
  }

  static ProcessResult Replay(const std::string& script) {
    return Sim({"--fabric", "replay.toml", "--run-timeout", "30s", "--", "bash", "-c", script},
               EnvironmentOf(GetParam()));
  }
};

INSTANTIATE_TEST_SUITE_P(, EnvTest, testing::Values(Packager::kDebian, Packager::kCondaForge),
                         [](const auto& info) { return NameOf(info.param); });

TEST_P(EnvTest, UcxPicksUnaidedWhatWasPredicted) {
  ProcessResult predicted =
      Replay(R"sh(portcap env ucx --json | jq -r '.unaided[] | select(.gid_index != null) |
      "\(.port) " + if .gid_type == "ib" then "pkey \(.pkey_index)" else "gid \(.gid_index)" end' | sort)sh");
  const ProcessResult picked = Replay(R"sh(UCX_LOG_LEVEL=debug ucx_info -d 2>&1 | sed -nE '
      s|.* ([a-z0-9]+):1 using gid_index.([0-9]+).*|\1/1 gid \2|p
      s|.* using pkey\[([0-9]+)\] .* on ([a-z0-9]+):1/IB|\2/1 pkey \1|p' | sort -u)sh");
  EXPECT_THAT(predicted.output, testing::HasSubstr("v6first/1 gid 5"));
  EXPECT_EQ(picked.output, predicted.output);
}

// No library picks the last two unaided: a second partition, and a second subnet.
TEST_P(EnvTest, ItsSettingsTakeEachLibraryOverTheRouteToThePeer) {
  const std::pair<const char*, const char*> programs[] = {
      {"ucx", "UCX_TLS=rc ucx_perftest -t tag_bw -s 20000 -n 100 -w 10"},
      {"libfabric", "fi_pingpong -c -I 20 -S 1000 -e msg -p verbs"}};
  for (const auto& [library, program] : programs) {
    for (const auto& [subnet, device] :
         {std::pair("10.1.0", "v6first"), std::pair("10.6.0", "limited"),
          std::pair("10.0.1", "v4")}) {
      const auto side = [&, &library = library, &program = program, &subnet = subnet](int peer) {
        return fmt::format(
            R"sh(bash -c 'eval "$(portcap env {} --to {}.{})" && exec env {} "$@"' -)sh", library,
            subnet, peer, program);
      };
      const ProcessResult run = Replay(fmt::format(R"(PORTCAP_SERVER_ADDRESS={}.1; {} || exit
          grep -lvx 0 /sys/class/infiniband/*/ports/1/counters/port_rcv_packets | cut -d/ -f5 | xargs echo used)",
                                                   subnet, OverTcp(side(2), side(1), "b")));
      EXPECT_THAT(run.output, testing::EndsWith(fmt::format("used {}\n", device))) << library;
    }
  }
}

}  // namespace
}  // namespace portcap::sim
