// Ordinary sockets: what keeps them within a run, and what faults do to them.

#include <arpa/inet.h>
#include <fmt/core.h>

#include "portcap/base/blocking_io.h"
#include "portcap/base/file.h"
#include "portcap/tests/sim/fixture.h"

namespace portcap::sim {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// `probe HOST ADDRESS` says whether a closed port there answers.
constexpr const char* kProbe = R"sh(probe() {
  case $(LC_ALL=C timeout ${WAIT:-20} portcap sim exec $1 bash -c ": <>/dev/tcp/$2/9" 2>&1) in
    *refused*) echo -n "answers " ;;
    *) echo -n "silent " ;;
  esac
}
silent() { WAIT=0.3 probe "$@"; }
)sh";

class IsolationTest : public testing::Test {
 protected:
  void SetUp() override {
    if (GetEnv("PORTCAP_SIM").empty() && !CanIsolate()) GTEST_SKIP() << kCannotIsolate;
  }

  static std::string Probes(const std::string& script, const std::string& fabric = "builtin") {
    const ProcessResult run = Sim({"--fabric", fabric, "--", "bash", "-c", kProbe + script});
    EXPECT_THAT(run.errors, testing::Not(HasSubstr("lack")));
    return run.output;
  }
};

// A service of the machine, on its loopback.
struct Service {
  Service() {
    Scratch();  // It may change our network namespace.
    listener = Fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    sockaddr_in name{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof name;
    EXPECT_EQ(bind(listener.get(), reinterpret_cast<sockaddr*>(&name), size), 0);
    EXPECT_EQ(listen(listener.get(), 8), 0);
    getsockname(listener.get(), reinterpret_cast<sockaddr*>(&name), &size);
    port = std::to_string(ntohs(name.sin_port));
  }

  Fd listener;
  std::string port;
};

TEST_F(IsolationTest, NotEvenAStaticProgramLeavesUnlessAsked) {
  const Service service;
  EXPECT_EQ(Sim({"--", "static_connect", "127.0.0.1", service.port}).output, "ECONNREFUSED\n");
  EXPECT_EQ(SimScript("env -i ./static_connect 127.0.0.1 " + service.port).output,
            "ECONNREFUSED\n");
  EXPECT_FALSE(IsReadable(service.listener.get()));

  EXPECT_THAT(
      Sim({"--shared-network", "--", "bash", "-c", ": <>/dev/tcp/127.0.0.1/" + service.port}),
      AllOf(Ends(0, ""), testing::Not(Ends(0, "sharing"))));
  EXPECT_TRUE(IsReadable(service.listener.get()));
}

TEST_F(IsolationTest, AHostAnswersBeforeItHasRunAnything) {
  EXPECT_EQ(Sim({"--", "static_connect", "198.51.100.2", "9"}).output, "ECONNREFUSED\n");
  EXPECT_EQ(Probes("probe a 2001:db8::2"), "answers ");
  EXPECT_EQ(Probes("probe n1 n1000", "roce:1000"), "answers ");
}

TEST_F(IsolationTest, FaultsCutOrdinarySockets) {
  const std::pair<const char*, const char*> faults[] = {
      {"port-down mixed0/2 --host b", "port-up mixed0/2 --host b"},
      {"loss roce 1", "loss roce 0"},
      {"loss roce 1 --from b", "loss roce 0"}};
  for (const auto& [start, end] : faults) {
    EXPECT_EQ(
        Probes(fmt::format(
            "probe a 198.51.100.2; portcap sim ctl {}; silent a 198.51.100.2; probe a 192.0.2.2; "
            "portcap sim ctl {}; probe a 198.51.100.2",
            start, end)),
        "answers silent answers answers ")
        << start;
  }
  EXPECT_EQ(
      Probes(
          "portcap sim ctl silence b; silent a b; probe b b; portcap sim ctl resume b; probe a b;"
          "portcap sim ctl remove mixed0 --host b; silent a 192.0.2.2; probe a 198.51.100.2"),
      "silent answers answers silent answers ");
}

TEST_F(IsolationTest, AnMtuBlackHoleDropsLongDatagrams) {
  if (RanUnderSim()) return;
  const auto send = [](int size) {
    const std::string command =
        fmt::format("PORTCAP_HOST=b bash -c 'printf %{}s >/dev/udp/198.51.100.1/7000'", size);
    ASSERT_EQ(Must(RunProcess({.argv = {"sh", "-c", command}}, kTimeout)).status, 0);
  };
  const Fd receiver(socket(AF_INET, SOCK_DGRAM, 0));
  const sockaddr_in name{.sin_family = AF_INET, .sin_port = htons(7000)};
  ASSERT_EQ(bind(receiver.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name), 0);
  const auto receive = [&] { return recv(receiver.get(), nullptr, 0, MSG_TRUNC); };
  send(900);
  EXPECT_EQ(receive(), 900);
  Must(RunProcess({.argv = {"portcap", "sim", "ctl", "loss", "roce", "1", "--larger-than", "512"}},
                  kTimeout));
  send(900);
  send(500);
  EXPECT_EQ(receive(), 500);
}

TEST_F(IsolationTest, RoutersVlansAndPartitionsHold) {
  std::string fabric = R"(format = 1
wire = [{ name = "ib" }, { name = "e1", routers = ["10.1.0.254", "fd00:1::fe"] },
        { name = "e2", routers = ["10.2.0.254", "fd00:2::fe"] }]
)";
  for (const auto& [host, wire, vlan, pkey] :
       {std::tuple(1, 1, 7, "0x7fff"), std::tuple(2, 2, 7, "0x7fff"),
        std::tuple(3, 1, 8, "0xffff")}) {
    fabric += fmt::format(R"([[host]]
name = "h{0}"
link = [{{ name = "mgmt0", addresses = ["172.16.0.{0}/16"] }}]
route = [{{ to = "default", via = "10.{1}.0.254" }}, {{ to = "default", via = "fd00:{1}::fe" }}]
port = [{{ name = "ib/1", protocol = "infiniband", wire = "ib", pkeys = [{3}], addresses = ["10.9.0.{0}/24"] }},
        {{ name = "eth/1", protocol = "roce", wire = "e{1}", addresses = ["10.{1}.0.{0}/24", "fd00:{1}::{0}/64"], )"
                          R"(vlan = [{{ id = {2}, addresses = ["10.7.0.{0}/24"] }}] }}]
)",
                          host, wire, vlan, pkey);
  }
  Must(ReplaceFile(Scratch() / "routed.toml", fabric));
  EXPECT_EQ(Probes("for to in 10.2.0.2 fd00:2::2 10.9.0.3 172.16.0.2; do probe h1 $to; done;"
                   "silent h1 10.7.0.3; silent h1 10.9.0.2",
                   "routed.toml"),
            "answers answers answers answers silent silent ");
}

// Whatever of this the kernel lacks is only left out of both.
TEST_F(IsolationTest, AReplayedNetworkReadsAsTheKernelsDid) {
  const ProcessResult taken =
      RunAsUser({"unshare", "--map-root-user", "--net", "bash", "-c", R"sh(ip -force -batch - <<END
link set lo up
link add e0 up type veth peer name e1
link add e2 up type veth peer name e3
link set e1 up
link add br0 up type bridge
link set e2 master br0
link add mv0 link e0 up type macvlan
address add 10.0.0.1/24 dev e0
address add 10.0.0.9/24 dev e0
address add 10.1.0.1/24 dev e1
address add fd00::1/64 dev e0 nodad
address add fd01::1/64 dev e1 nodad preferred_lft 0
route add default nexthop via 10.0.0.254 nexthop via 10.1.0.254
route add 10.5.0.0/16 via 10.1.0.254 table 1000 src 10.1.0.1 metric 7
route add blackhole 10.6.0.0/16
route add 10.8.0.0/16 via inet6 fe80::1 dev e1
route add ::/0 via fe80::1 dev e0 pref low
rule add from 10.1.0.1 table 1000
rule add not to 10.0.0.0/8 table 5 suppress_prefixlength 0
rule add fwmark 7 table 9
addrlabel add prefix fd00::/64 label 99
END
      portcap snapshot >tangled.json
      printf 'format = 1\n[[host]]\nname = "h"\nsnapshot = "tangled.json"\n' >tangled.toml)sh"});
  const std::string network = "jq -S '{links, ip}'";
  const std::string wanted = RunAsUser({"sh", "-c", network + " tangled.json"}).output;
  ASSERT_THAT(wanted, AllOf(HasSubstr("10.5.0.0/16"), HasSubstr("br0"))) << taken.errors;
  EXPECT_EQ(Probes("portcap snapshot | " + network, "tangled.toml"), wanted);
}

TEST_F(IsolationTest, ExecWorksFromAnotherTerminal) {
  EXPECT_THAT(RunAsUser({"bash", "-c", R"sh(mkfifo run.$$
      portcap sim -- sh -c 'echo $PORTCAP_SIM; exec sleep 60' >run.$$ &
      PORTCAP_SIM=$(head -1 run.$$) portcap sim exec b sh -c 'hostname; echo $PORTCAP_CLIENT_ADDRESS; ibv_devices; static_connect 192.0.2.1 9'
      kill $!; wait)sh"})
                  .output,
              AllOf(testing::StartsWith("b\n192.0.2.2\n"), HasSubstr("0250000200000000"),
                    HasSubstr("ECONNREFUSED")));
}

TEST_F(IsolationTest, KeepsAWorkingDirectoryWhosePathIsClosed) {
  EXPECT_THAT(RunAsUser({"sh", "-c",
                         "mkdir -p closed/work; cd closed/work; chmod 0 ..; "
                         "portcap sim -- env PORTCAP_HOST=b pwd -P; chmod 700 .."})
                  .output,
              testing::EndsWith("/closed/work\n"));
}

TEST_F(IsolationTest, AContainersRootKeepsItsHoldOnOthersFiles) {
  if (geteuid() != 0) GTEST_SKIP() << "it needs root";
  ASSERT_THAT(RunAsUser({"mkdir", "-m", "700", "theirs"}), Ends(0, ""));
  const ProcessResult run = Must(RunProcess(
      {.argv = {"setpriv", "--bounding-set=-sys_admin,-net_admin", Scratch() / "portcap", "sim",
                "--", "env", "PORTCAP_HOST=b", "touch", Scratch() / "theirs/file"}},
      kTimeout));
  EXPECT_THAT(run, AllOf(Ends(0, ""), testing::Not(Ends(0, "sharing"))));
}

TEST_F(IsolationTest, HostsDoNotCountAgainstTheSoftLimitOnDescriptors) {
  EXPECT_EQ(
      RunAsUser(
          {"bash", "-c",
           "ulimit -Sn 64; portcap sim --fabric roce:12 -- "
           "bash -c 'for n in {1..12}; do PORTCAP_HOST=n$n /bin/true || exit; done; ulimit -Sn'"})
          .output,
      "64\n");
}

TEST_F(IsolationTest, ARunMayHoldAnother) {
  EXPECT_THAT(SimScript("portcap sim exec b portcap sim --fabric roce:2 -- "
                        "sh -c 'PORTCAP_HOST=n2 hostname; ls /sys/class/infiniband; static_connect "
                        "198.18.0.2 9'"),
              AllOf(Ends(0, "n2\nhca0\nECONNREFUSED\n"), testing::Not(Ends(0, "sharing"))));
}

TEST(SharedNetworkTest, SaysInOneLineWhatIsLost) {
  EXPECT_THAT(
      SimWithoutNamespaces({"--", "portcap", "ports"}).errors,
      testing::MatchesRegex(
          "portcap sim: sharing the machine's network \\(cannot make a user namespace: "
          "[^\n]*faults do not cut[^\n]*static programs[^\n]*\nportcap sim: traffic: [^\n]*\n"));
}

TEST(SharedNetworkTest, RefusesWhatWouldBypassIt) {
  const Service service;
  const std::pair<Words, const char*> cases[] = {
      {{"--", "static_connect", "127.0.0.1", service.port}, "static_connect is statically linked"},
      {{"--", "env", "-u", "A", "B=1", "static_connect", "127.0.0.1", service.port},
       "is statically linked"},
      {{"--", "portcap", "sim", "exec", "b", "static_connect", "127.0.0.1", service.port},
       "is statically linked"},
      {{"--server", "true", "--client", "A=1 exec ./static_connect 127.0.0.1 " + service.port},
       "is statically linked"},
      {{"--", "env", "-i", "true"}, "env drops LD_PRELOAD"},
      {{"--", "env", "-vi", "true"}, "env drops LD_PRELOAD"},
      {{"--", "env", "-u", "LD_PRELOAD", "true"}, "env drops LD_PRELOAD"},
      {{"--", "mount"}, "mount is setuid"}};
  for (const auto& [arguments, cause] : cases)
    EXPECT_THAT(SimWithoutNamespaces(arguments), Ends(1, cause));
  EXPECT_FALSE(IsReadable(service.listener.get()));
  EXPECT_THAT(SimWithoutNamespaces({"--", "env", "A=1", "echo", "-i"}), Ends(0, "-i"));
  EXPECT_THAT(SimWithoutNamespaces(
                  {"--server", "LD_PRELOAD=libm.so.6:$LD_PRELOAD false", "--client", "true"}),
              Ends(1, "the server ended with status 1"));
}

}  // namespace
}  // namespace portcap::sim
