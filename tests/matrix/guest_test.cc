// `portcap matrix` as its users run it, with real guests. It needs PORTCAP to name the program.

#include "portcap/tools/lab/guest.h"

#include <nlohmann/json.hpp>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "portcap/base/file.h"
#include "portcap/base/testing.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using Words = std::vector<std::string>;

constexpr Duration kLong = std::chrono::minutes(5);

class MatrixTest : public testing::Test {
 protected:
  Process Start(const Words& arguments) const {
    const char* portcap = std::getenv("PORTCAP");
    if (portcap == nullptr) throw std::runtime_error("set PORTCAP to the program's path");
    Words argv{portcap, "matrix"};
    argv.insert(argv.end(), arguments.begin(), arguments.end());
    return Must(Process::Start({.argv = argv,
                                .environment = {{"TMPDIR", temporary_.path()}},
                                .streams = OutputCapture::kSeparate}));
  }

  // The cells of a run that must end with this status.
  json Cells(int status, Words arguments) const {
    arguments.insert(arguments.begin(), "--json");
    Process run = Start(arguments);
    EXPECT_EQ(run.Wait(Deadline(kLong)), status) << run.errors() << run.output();
    return json::parse(run.output()).at("cells");
  }

  // On the newer kernel, over IPv4.
  json Script(int status, const std::string& devices, const std::string& script,
              Words more = {}) const {
    more.insert(more.end(), {"--kernel", "6.12", "--family", "ipv4", "--device", devices, "--",
                             "bash", "-ec", script});
    return Cells(status, more);
  }

  // QEMU's command line names its job directory.
  Words RunningGuests() const {
    Words found;
    for (const std::string& process : Must(ListDirectory("/proc"))) {
      const std::string command = ReadFile("/proc/" + process + "/cmdline").value_or("");
      if (command.find("path=" + temporary_.path().native()) != std::string::npos)
        found.push_back(process);
    }
    return found;
  }

  // A shell's background jobs ignore it, and our children would inherit that.
  void SetUp() override { std::signal(SIGINT, SIG_DFL); }

  void TearDown() override {
    EXPECT_THAT(RunningGuests(), IsEmpty());
    EXPECT_THAT(Must(ListDirectory(temporary_.path())), IsEmpty());
  }

  fs::path Scratch(std::string_view name) const { return scratch_.path() / name; }

 private:
  const TemporaryDirectory scratch_ = Must(TemporaryDirectory::Create());
  const TemporaryDirectory temporary_ = Must(TemporaryDirectory::Create());  // The runs' $TMPDIR.
};

TEST_F(MatrixTest, RpingPassesOnRxeAndSiwBetweenTwoGuests) {
  const json cells = Cells(0, {"--kernel", "6.12", "--family", "ipv4", "--topology", "two-guests",
                               "--server", "rping -s -C 3 -a $PORTCAP_SERVER_ADDRESS", "--client",
                               "rping -c -C 3 -V -v -a $PORTCAP_SERVER_ADDRESS"});
  ASSERT_EQ(cells.size(), 2);
  EXPECT_EQ(cells[0]["cell"], "6.12/rxe/two-guests/ipv4/command");
  EXPECT_EQ(cells[1]["cell"], "6.12/siw/two-guests/ipv4/command");
  for (const json& cell : cells) EXPECT_THAT(cell["log"], HasSubstr("rdma-ping-2"));
}

// The RTC is the host's clock, in whole seconds.
TEST_F(MatrixTest, AGuestIsGivenItsClockRateAndKeepsTheHostsTime) {
  Script(0, "none", R"(
    [[ $(</proc/cmdline) =~ tsc_early_khz=([0-9]+)([0-9]{3}) ]]
    dmesg | grep "tsc: Detected ${BASH_REMATCH[1]}.${BASH_REMATCH[2]} MHz"
    lead() { echo $((EPOCHSECONDS - $(</sys/class/rtc/rtc0/since_epoch))); }
    before=$(lead); sleep 8; after=$(lead)
    ((before - 2 <= after && after <= before + 2)))");
}

constexpr const char* kRpingServer =
    "env LD_PRELOAD=bazel-bin/tests/interop/keep_event_channel.so "
    "rping -s -C 1 -a $PORTCAP_SERVER_ADDRESS";
constexpr const char* kRpingClient =
    "env LD_PRELOAD=bazel-bin/tests/interop/keep_event_channel.so "
    "rping -c -C 1 -a $PORTCAP_SERVER_ADDRESS";

class VerdictTest : public MatrixTest {
 protected:
  // The pair ends on rxe and on siw with that reason, or passes if it is empty.
  json ExpectPair(const std::string& reason, const std::string& server, const std::string& client,
                  Words more = {"--topology", "one-host"}) const {
    more.insert(more.end(),
                {"--kernel", "6.12", "--family", "ipv4", "--server", server, "--client", client});
    json cells = Cells(reason.empty() ? 0 : 1, more);
    EXPECT_EQ(cells.size(), 2);
    for (const json& cell : cells) EXPECT_THAT(cell["reason"].dump(), HasSubstr(reason)) << cell;
    return cells;
  }
};

TEST_F(VerdictTest, AServerThatFailsLateFails) {
  ExpectPair("the server ended with status 3", std::string(kRpingServer) + "; sleep 4; exit 3",
             kRpingClient);
}

TEST_F(VerdictTest, AServerThatHangsFailsUnlessItIsADaemon) {
  const std::string server = std::string(kRpingServer) + "; sleep 1000";
  ExpectPair("the server did not end within 2 s", server, kRpingClient,
             {"--topology", "one-host", "--server-timeout", "2s"});
  ExpectPair("", server, kRpingClient, {"--topology", "one-host", "--daemon"});
}

TEST_F(VerdictTest, ADaemonThatExits1OnSigtermFails) {
  ExpectPair("the server ended with status 1",
             std::string("trap 'exit 1' TERM; ") + kRpingServer + "; sleep 1000", kRpingClient,
             {"--topology", "one-host", "--daemon"});
}

TEST_F(VerdictTest, APairWithoutTrafficFails) {
  // rxe counts the packets of a request that nobody listens for.
  for (const char* client : {"true", "! $PORTCAP ping $PORTCAP_SERVER_ADDRESS:9"}) {
    for (const json& cell : ExpectPair("no RDMA traffic passed", kRpingServer, client,
                                       {"--topology", "one-host", "--daemon"})) {
      EXPECT_EQ(cell["carried_traffic"], false);
    }
  }
}

TEST_F(VerdictTest, AClientThatTalksOnlyToItselfFails) {
  const std::string client =
      "rping -s -C 1 -a $PORTCAP_ADDRESS & until rping -c -C 1 -a $PORTCAP_ADDRESS; do :; done";
  for (const json& cell : ExpectPair("no RDMA traffic passed", kRpingServer, client,
                                     {"--topology", "two-guests", "--daemon"})) {
    EXPECT_EQ(cell["carried_traffic"], true);
  }
}

TEST_F(VerdictTest, AnUnrelatedTcpListenerDoesNotStartTheClient) {
  const std::string server =
      R"(read < <(perl -MIO::Socket::INET -e '$|=1; $s = IO::Socket::INET->new(Listen => 1); print "\n"; $s->accept'); sleep 6; )";
  for (const json& cell : ExpectPair("", server + kRpingServer, kRpingClient)) {
    EXPECT_EQ(cell["carried_traffic"], true);
  }
}

TEST_F(VerdictTest, QpsThatAreWiredOverTcpCountAsTraffic) {
  const std::string pingpong = "ibv_rc_pingpong -g $PORTCAP_GID_INDEX -n 5";
  const json cells =
      Cells(0, {"--kernel", "6.12", "--family", "ipv4", "--device", "rxe", "--server", pingpong,
                "--client", pingpong + " $PORTCAP_SERVER_ADDRESS"});
  ASSERT_EQ(cells.size(), 2);
  for (const json& cell : cells) {
    EXPECT_EQ(cell["carried_traffic"], true);
    EXPECT_THAT(cell["log"], Not(HasSubstr("was not seen to listen")));
  }
}

TEST_F(VerdictTest, RequireAttachFailsATestThatOnlyListsDevices) {
  const json cells = Script(1, "rxe,siw", "ibv_devinfo", {"--require-attach"});
  ASSERT_EQ(cells.size(), 2);
  for (const json& cell : cells)
    EXPECT_EQ(cell["reason"], "no connection or packet crossed the device");
}

TEST_F(VerdictTest, RunTimeoutEndsARunAndItsGuests) {
  const json cells = Script(1, "rxe,siw", "sleep 1000", {"--run-timeout", "3s", "-j", "1"});
  ASSERT_EQ(cells.size(), 2);
  for (const json& cell : cells) EXPECT_THAT(cell["reason"], HasSubstr("time limit passed"));
}

TEST_F(VerdictTest, BothGuestsArtifactsOfOneNameAreKept) {
  const std::string write = "echo $PORTCAP_ROLE >$PORTCAP_ARTIFACTS/file; ";
  const json cells = Cells(0, {"--kernel", "6.12", "--family", "ipv4", "--device", "rxe",
                               "--topology", "two-guests", "--artifacts", Scratch("out"),
                               "--server", write + kRpingServer, "--client", write + kRpingClient});
  const fs::path directory = cells.at(0).at("artifacts").get<std::string>();
  EXPECT_EQ(Must(ReadFile(directory / "file")), "server\n");
  EXPECT_EQ(Must(ReadFile(directory / "file.2")), "client\n");
}

TEST_F(MatrixTest, HundredBytesOfPrivateDataAreGreenOnSiwAndRedOnRxe) {
  const std::string peer =
      ShellQuote(fs::path(Must(lab::OwnPath())).replace_filename("private_data_peer").native());
  const std::string rest = " $PORTCAP_SERVER_ADDRESS $PORTCAP_SERVICE 100";
  const json cells = Cells(1, {"--kernel", "6.12", "--family", "ipv4", "--topology", "one-host",
                               "--server", peer + " server" + rest, "--client",
                               peer + " client" + rest, "--junit", Scratch("junit.xml")});
  ASSERT_EQ(cells.size(), 2);
  EXPECT_EQ(cells[0]["device"], "rxe");
  EXPECT_EQ(cells[0]["outcome"], "failed");
  EXPECT_THAT(cells[0]["log"], HasSubstr("rdma_connect: Invalid argument"));
  EXPECT_EQ(cells[1]["device"], "siw");
  EXPECT_EQ(cells[1]["outcome"], "passed");
  EXPECT_THAT(Must(ReadFile(Scratch("junit.xml"))), HasSubstr(R"(tests="2" failures="1")"));
}

TEST_F(MatrixTest, EachPortOfTheMixedCardHasItsOwnFlagsAndRoute) {
  const json cells = Script(0, "mixed-ib", R"(
      ip address add 198.51.100.1/24 dev lab0
      cd "$PORTCAP_ARTIFACTS"
      "$PORTCAP" route 192.0.2.9 --json >infiniband
      until "$PORTCAP" route 198.51.100.9 --json >roce; do :; done
      "$PORTCAP" --json >ports)",
                            {"--artifacts", Scratch("out")});
  ASSERT_EQ(cells.size(), 2);
  for (const int ib : {1, 2}) {
    const auto read = [&](const char* name) {
      return json::parse(
          Must(ReadFile(Scratch("out") /
                        ("6.12_mixed-ib" + std::to_string(ib) + "_one-host_ipv4_command") / name)));
    };
    const json ports = read("ports")["ports"];
    ASSERT_EQ(ports.size(), 2);
    for (const json& port : ports) {
      const bool infiniband = port["port"] == ib;
      EXPECT_EQ(port["protocol"], infiniband ? "infiniband" : "roce");
      EXPECT_EQ(port["caps"]["tech_ib"], infiniband);
      EXPECT_EQ(port["caps"]["ipoib"], infiniband);
      EXPECT_EQ(port["caps"]["ib_mgmt"], true);
      EXPECT_EQ(port["caps"]["af_ib"], true);
      const json route = read(infiniband ? "infiniband" : "roce");
      EXPECT_EQ(route["port"], port["name"]);
      EXPECT_EQ(route["arp_type"], infiniband ? "infiniband" : "ether");
      EXPECT_EQ(route["gid"],
                infiniband ? "fe80::200:c0ff:ee00:" + std::to_string(ib) : "::ffff:198.51.100.1");
      EXPECT_EQ(route["pkey"], "0xffff");
    }
  }
}

TEST_F(MatrixTest, AProgramGetsItsCellAndCannotChangeTheHostsFiles) {
  Must(ReplaceFile(Scratch("precious"), "the host's\n"));
  const json cells = Script(0, "rxe", "cd " + ShellQuote(Scratch("").native()) + R"(
      cat precious; echo changed >precious; echo new >litter
      echo "$OLDPWD $PORTCAP_DEVICE/$PORTCAP_PORT $PORTCAP_NETDEV $PORTCAP_ADDRESS"
      cat /sys/class/infiniband/$PORTCAP_DEVICE/ports/$PORTCAP_PORT/gids/$PORTCAP_GID_INDEX)");
  EXPECT_THAT(cells[0]["log"],
              HasSubstr("the host's\n" + fs::current_path().native() +
                        " rxe0/1 lab0 192.0.2.1\n0000:0000:0000:0000:0000:ffff:c000:0201\n"));
  EXPECT_EQ(Must(ReadFile(Scratch("precious"))), "the host's\n");
  EXPECT_FALSE(fs::exists(Scratch("litter")));
}

TEST_F(MatrixTest, AHangACrashAWarningAndATimeOutEachFailOneCell) {
  const json cells = Script(1, "rxe,siw,mixed-roce,none", R"(
      case $PORTCAP_CELL in
        */rxe/*) kill -STOP $PPID ;;
        */siw/*) echo c >/proc/sysrq-trigger ;;
        */mixed-roce2/*) echo l >/proc/sysrq-trigger ;;
        */mixed-roce1/*) echo started; sleep 1000 ;;
      esac)",
                            {"--timeout", "3s"});
  ASSERT_EQ(cells.size(), 5);
  EXPECT_EQ(cells[0]["reason"], "the guest hung");
  EXPECT_EQ(cells[1]["reason"], "the guest crashed");
  EXPECT_THAT(cells[1]["log"], HasSubstr("Kernel panic"));
  EXPECT_EQ(cells[2]["reason"], "kernel: Call Trace:");
  EXPECT_EQ(cells[3]["reason"], "the command timed out after 3 s");
  EXPECT_THAT(cells[3]["log"], HasSubstr("started"));
  EXPECT_EQ(cells[4]["outcome"], "passed");
}

TEST_F(MatrixTest, HereUsesTheMachinesOwnPortsAndChangesNothing) {
  Script(0, "siw", R"(
      ip address delete 2001:db8::1/64 dev lab0
      before=$(ip address; rdma link)
      env -u PORTCAP_RIG "$PORTCAP" matrix --here -o "$PORTCAP_ARTIFACTS/here.json"
      [[ $(ip address; rdma link) == "$before" ]])",
         {"--artifacts", Scratch("out"), "--timeout", "4m"});
  const json report =
      json::parse(Must(ReadFile(Scratch("out") / "6.12_siw_one-host_ipv4_command/here.json")));
  EXPECT_EQ(report["passed"].get<int>() + report["deviated"].get<int>(), 16);
  for (const json& cell : report["cells"]) {
    EXPECT_EQ(cell["device"], "siw0/1");
    EXPECT_THAT(cell["scenario"], Not(testing::AnyOf("link-flap", "device-removed", "vlan")));
    if (cell["family"] == "ipv6") {
      EXPECT_EQ(cell["reason"], "no ipv6 address leads to siw0/1");
    }
  }
}

TEST_F(MatrixTest, TheShellTakesInputAndGivesItsStatus) {
  const ProcessResult shell = Must(RunProcess(
      {.argv =
           {"bash", "-c",
            R"(printf 'uname -r; portcap\nexit 7\n' | "$PORTCAP" matrix shell --kernel 6.1 --device siw)"}},
      kLong));
  EXPECT_EQ(shell.status, 7);
  EXPECT_THAT(shell.output, AllOf(HasSubstr("# 6.1."), HasSubstr("iWARP")));
}

TEST_F(MatrixTest, CtrlCLeavesNoGuestAndNoReport) {
  Process run =
      Start({"--kernel", "6.12", "--topology", "two-guests", "-j", "1", "-o", Scratch("report")});
  ASSERT_TRUE(Eventually(Deadline(kLong), [&] { return RunningGuests().size() == 2; }));
  run.Signal(SIGINT);
  EXPECT_EQ(run.Wait(Deadline(std::chrono::seconds(20))), 128 + SIGINT);
  EXPECT_FALSE(fs::exists(Scratch("report")));
}

TEST_F(MatrixTest, AnInterruptedPreparationLeavesNoEntry) {
  Process run = Start({"prepare", "--kernel", "6.12", "--cache", Scratch("cache")});
  ASSERT_TRUE(Eventually(Deadline(kLong), [&] {
    return run.errors().find("downloading") != std::string::npos;
  })) << run.errors();
  Process second = Start({"prepare", "--kernel", "6.12", "--cache", Scratch("cache")});
  ASSERT_TRUE(Eventually(Deadline(kLong), [&] { return !second.errors().empty(); }));
  EXPECT_THAT(second.errors(), HasSubstr("waiting for another run"));
  for (Process* process : {&second, &run}) {
    process->Signal(SIGINT);
    EXPECT_EQ(process->Wait(Deadline(kLong)), 128 + SIGINT);
  }
  EXPECT_THAT(Must(ListDirectory(Scratch("cache"))),
              testing::ElementsAre(testing::EndsWith(".lock")));
}

TEST_F(MatrixTest, TwoShardsShareACacheThatWasMoved) {
  Process prepare = Start({"prepare", "--kernel", "6.12"});
  ASSERT_EQ(prepare.Wait(Deadline(kLong)), 0);
  const fs::path entry(Trim(prepare.output()));
  const fs::path moved = Scratch("a moved, odd cache");
  fs::create_directory(moved);
  fs::copy(entry, moved / entry.filename());

  const auto shard = [&](const char* share) {
    return Start({"--kernel", "6.12", "--device", "rxe", "--topology", "one-host", "--scenario",
                  "connect", "--cache", moved, "--shard", share, "--json"});
  };
  Process first = shard("1/2");
  Process second = shard("2/2");
  for (const auto& [run, family] : {std::pair(&first, "ipv4"), std::pair(&second, "ipv6")}) {
    ASSERT_EQ(run->Wait(Deadline(kLong)), 0) << run->errors();
    EXPECT_THAT(run->errors(), Not(HasSubstr("downloading")));
    const json cells = json::parse(run->output())["cells"];
    ASSERT_EQ(cells.size(), 1);
    EXPECT_EQ(cells[0]["family"], family);
  }
}

TEST_F(MatrixTest, BadInputIsRefusedBeforeAnyGuestBoots) {
  Must(ReplaceFile(Scratch("text"), "not a kernel, and not JSON\n"));
  const std::pair<Words, std::string> cases[] = {
      {{"--device", "rex"}, "there is no device \"rex\""},
      {{"--kernel", "5.4"}, "choose from 6.1, 6.12"},
      {{"--shard", "3/2"}, "a share such as 1/4"},
      {{"--server", "true"}, "--server requires --client"},
      {{"./my_test"}, "put -- before a command"},
      {{"--"}, "no command follows"},
      {{"--here", "--kernel", "6.1"}, "excludes"},
      {{"--html", Scratch("absent/page.html")}, "No such file"},
      {{"--junit", Scratch("")}, "Is a directory"},
      {{"--baseline", Scratch("text")}, "line 1 is not valid JSON"},
      {{"--kernel-image", Scratch("text"), "--kernel-modules", Scratch("")},
       "has no modules.builtin"}};
  for (const auto& [arguments, words] : cases) {
    Process run = Start(arguments);
    EXPECT_EQ(run.Wait(Deadline(kLong)), 2) << words;
    EXPECT_THAT(run.errors(), AllOf(HasSubstr(words), HasSubstr("remedy: ")));
  }
}

// The build folder has a cached kernel's modules, and an image that is only a header.
TEST_F(MatrixTest, BisectingSkipsAKernelThatCannotBeTestedAndStopsAtAMistake) {
  Process prepare = Start({"prepare", "--kernel", "6.12"});
  ASSERT_EQ(prepare.Wait(Deadline(kLong)), 0);
  const fs::path cached(Trim(prepare.output()));
  const fs::path build = Scratch("build");
  const std::string unpack =
      R"(mkdir "$0" && cd "$0" && cpio --quiet -id <"$1/initramfs" && mv lib/modules/*/* .)";
  ASSERT_EQ(Must(RunProcess({{"sh", "-c", unpack, build, cached}}, kLong)).status, 0);
  std::string image(0x1000, '\0');
  image.replace(0x202, 4, "HdrS");
  image[0x20f] = 1;  // Its release is at 0x300.
  const std::string release = std::string(Trim(Must(ReadFile(cached / "release")))) + " ";
  Must(ReplaceFile(Scratch("bzImage"), image.replace(0x300, release.size(), release)));

  for (const auto& [file, scenario, status, words] :
       {std::tuple("unbuilt", "connect", 125, "cannot read"),
        std::tuple("bzImage", "connect", 125, "boot"),
        std::tuple("bzImage", "conect", 128, "conect")}) {
    Process run = Start({"--bisect", "--kernel-image", Scratch(file), "--kernel-modules", build,
                         "--scenario", scenario, "--boot-timeout", "10s"});
    EXPECT_EQ(run.Wait(Deadline(kLong)), status) << run.errors();
    EXPECT_THAT(run.errors(), HasSubstr(words));
  }
}

TEST_F(MatrixTest, ARunWithNothingToExecuteFails) {
  Process run = Start({"--device", "mixed", "--scenario", "transfer"});
  EXPECT_EQ(run.Wait(Deadline(kLong)), 1);
  EXPECT_THAT(run.errors(), HasSubstr("nothing to run"));
}

}  // namespace
}  // namespace portcap
