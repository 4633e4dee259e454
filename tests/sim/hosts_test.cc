// What a simulated host shows of itself, with namespaces and where they are denied.

#include <fmt/core.h>

#include "portcap/base/file.h"
#include "portcap/tests/sim/fixture.h"

namespace portcap::sim {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// It has each kind of link, route and device setting that a fabric file can give.
constexpr const char* kVariedFabric = R"(format = 1
wire = [{ name = "ib" }, { name = "left", routers = ["10.1.0.254", "fd00:1::fe"] }]
[[host]]
name = "one.example"
link = [{ name = "mgmt0", addresses = ["172.16.0.1/16"] }]
route = [{ to = "default", via = "10.1.0.254" }, { to = "fd00:2::/64", via = "fd00:1::fe" }]
[[host.port]]
name = "mlx5_0/1"
protocol = "roce"
wire = "left"
mtu = 9000
rate = 400
roce_versions = [2]
default_gid_type = "roce_v2"
addresses = ["10.1.0.1/24", "10.1.0.9/24", "fd00:1::1/64"]
vlan = [{ id = 7, addresses = ["10.7.0.1/24"] }]
[[host.port]]
name = "mlx5_1/1"
protocol = "infiniband"
wire = "ib"
state = "init"
pkeys = [0x7fff, 0, 0x8002]
caps = { ib_smi = false, grh_required = true }
[[host.device]]
name = "mlx5_0"
driver = "mlx5"
firmware = "28.39.1002"
pci_address = "0000:3b:00.0"
numa_node = 1
vendor_id = 0x2c9
vendor_part_id = 4129
max_qp_wr = 64
)";

enum class Mode { kIsolated, kDenied };

class HostsTest : public testing::TestWithParam<Mode> {
 protected:
  void SetUp() override {
    if (GetParam() == Mode::kIsolated && !CanIsolate()) GTEST_SKIP() << kCannotIsolate;
    Must(ReplaceFile(Scratch() / "varied.toml", kVariedFabric));
  }

  // What the script prints. Any command of it that fails ends it.
  static std::string Output(const std::string& script, const std::string& fabric = "builtin") {
    const Words arguments{"--fabric", fabric, "--", "bash", "-eo", "pipefail", "-c", script};
    const ProcessResult run =
        GetParam() == Mode::kIsolated ? Sim(arguments) : SimWithoutNamespaces(arguments);
    EXPECT_THAT(run, Ends(0, "traffic"));
    EXPECT_EQ(run.errors.find("sharing the machine's network") != std::string::npos,
              GetParam() == Mode::kDenied);
    return run.output;
  }
};

INSTANTIATE_TEST_SUITE_P(, HostsTest, testing::Values(Mode::kIsolated, Mode::kDenied),
                         [](const auto& info) {
                           return info.param == Mode::kIsolated ? "isolated" : "unshare_denied";
                         });

TEST_P(HostsTest, EachHasItsOwnNameAndBootId) {
  EXPECT_THAT(
      Output(R"sh(id=/proc/sys/kernel/random/boot_id
      hostname; PORTCAP_HOST=b uname -n; getent ahostsv4 b | awk 'NR == 1 { print $1, $3 }'
      a=$(cat $id) b=$(PORTCAP_HOST=b cat $id)
      [[ $a != "$b" && $a == "$(sed 1q $id)" && $b == "$(portcap sim exec b cat $id)" ]]; echo "$b")sh"),
      testing::MatchesRegex("a\nb\n192.0.2.2 b\n[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\n"));
}

TEST_P(HostsTest, ExecOutlastsAForwardedEnvironment) {
  EXPECT_EQ(Output(R"sh(mapfile -d '' forwarded < <(env -0)
      portcap sim exec b sh -c 'env "$@" bash -c "hostname; echo \$PORTCAP_HOST"' - "${forwarded[@]}"
      portcap sim exec b portcap sim exec a printenv PORTCAP_HOST
      portcap sim exec b echo --json --help
      "$OMPI_MCA_plm_rsh_agent" b 'hostname;' pwd | sed "s|$PWD|here|")sh"),
            "b\nb\na\n--json --help\nb\nhere\n");
}

TEST_P(HostsTest, AMistypedHostIsReported) {
  EXPECT_THAT(Output("PORTCAP_HOST=c /bin/true 2>&1"), HasSubstr("the fabric has no host \"c\""));
}

TEST_P(HostsTest, OlderCallsSeeTheHostToo) {
  EXPECT_THAT(Output("getent hosts b; /usr/bin/test -w /dev/infiniband/uverbs0"),
              testing::MatchesRegex("[0-9a-f.:]+2 +b\n"));
}

TEST_P(HostsTest, ExecSaysWhyItCannot) {
  EXPECT_THAT(
      Output(
          R"(for words in "c true" "b missing" b; do portcap sim exec $words 2>&1 || echo status $?; done)"),
      AllOf(HasSubstr("use one of: a, b\nstatus 2"), HasSubstr("status 127"),
            HasSubstr("no command follows the host")));
}

// The kernel's release is the machine's.
TEST_P(HostsTest, PortcapsOwnReadersGiveBackWhatWasDescribed) {
  for (const std::string fabric : {"builtin", "varied.toml"}) {
    const auto snapshot = [&](const std::string& options) {
      return Output(fmt::format("portcap snapshot {} | jq -S 'del(.facts, .kernel)'", options),
                    fabric);
    };
    const std::string read = snapshot("");
    EXPECT_THAT(read, HasSubstr("routes"));
    EXPECT_EQ(read, snapshot("--fabric " + fabric));
  }
}

TEST_P(HostsTest, ItsSysfsAloneGivesTheSameTable) {
  const auto table = [&](const std::string& options) {
    return Output(
        fmt::format(
            "cat /sys/class/net/lo/mtu >/dev/null; portcap ports --json {} | jq -S '[.ports[] | "
            "del(.unknown, .mtu, .max_mtu, .caps.grh_required, .device_index, .can_open, "
            ".read_depth)]'",
            options),
        "varied.toml");
  };
  const std::string read = table("--sysroot $PORTCAP_SIM/hosts/one.example.root");
  EXPECT_THAT(read, HasSubstr("0000:3b:00.0"));
  EXPECT_EQ(read, table("--fabric varied.toml"));
}

TEST_P(HostsTest, AFabricFileSetsWhatProgramsLookAt) {
  if (!IsInstalled("ibv_devinfo")) GTEST_SKIP() << "it needs ibverbs-utils";
  EXPECT_THAT(Output(R"sh(ibv_devinfo -v -d mlx5_0 | tr -s '\t' ' '
      basename "$(realpath /sys/class/infiniband/mlx5_0/device)"
      ibv_rc_pingpong -d mlx5_0 -r 65 2>&1 || true)sh",
                     "varied.toml"),
              AllOf(HasSubstr("fw_ver: 28.39.1002"), HasSubstr("vendor_id: 0x02c9"),
                    HasSubstr("vendor_part_id: 4129"), HasSubstr("max_qp_wr: 64"),
                    HasSubstr("\n0000:3b:00.0\n"), HasSubstr("Couldn't create QP")));
}

TEST_P(HostsTest, CountersAndQpsShow) {
  EXPECT_THAT(Output(R"sh(counters=/sys/class/infiniband/mixed0/ports
      cat $counters/2/counters/port_rcv_packets
      portcap ping --listen :7471 >/dev/null 2>&1 &
      until portcap sim exec b portcap ping 198.51.100.1:7471 -c 1 >/dev/null 2>&1; do :; done
      cat $counters/1/counters/port_rcv_packets $counters/2/counters/port_rcv_packets
      portcap sim exec b portcap ping 198.51.100.1:7471 -c 100000 >/dev/null 2>&1 &
      until rdma resource show qp | grep RTS; do sleep 0.01; done)sh"),
              testing::ContainsRegex("^0\n0\n[1-9][0-9]*\nlink mixed0/2 lqpn [0-9]+ rqpn [0-9]+ "
                                     "type RC state RTS .*comm portcap"));
}

TEST_P(HostsTest, NetlinkAnnouncesFaultsAndTakesNoChanges) {
  EXPECT_THAT(Output(R"sh(ip monitor link address >monitor.$$ &
      until grep -q 'eth0.*NO-CARRIER' monitor.$$; do
        portcap sim ctl port-up mixed0/2; portcap sim ctl port-down mixed0/2
      done
      portcap sim ctl remove mixed0
      until grep 'Deleted.*192.0.2.1/25' monitor.$$; do sleep 0.01; done
      ls /sys/class/infiniband /dev/infiniband /sys/class/net | xargs
      portcap sim ctl restore mixed0
      cat /sys/class/infiniband_verbs/uverbs2/ibdev
      ip link set eth1 down 2>&1 || true)sh"),
              HasSubstr("/dev/infiniband: rdma_cm uverbs1 /sys/class/infiniband: iwarp0 "
                        "/sys/class/net: eth0 eth1 lo\n"
                        "mixed0\nRTNETLINK answers: Operation not permitted\n"));
}

}  // namespace
}  // namespace portcap::sim
