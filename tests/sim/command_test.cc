// `portcap sim` and `portcap sim ctl`, as a user runs them.

#include <dlfcn.h>
#include <fmt/core.h>

#include <csignal>
#include <set>

#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/tests/sim/fixture.h"

namespace portcap::sim {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kNoAttach = "no process used the simulated fabric";

// Starts a ping server on host a, and goes on once it listens. `ping ADDRESS` runs on host b.
ProcessResult WithPingServer(const std::string& script, Words arguments = {}) {
  arguments.insert(
      arguments.end(),
      {"--daemon", "--server", "portcap ping --listen :7471 >/dev/null 2>&1", "--client",
       "ping() { portcap ping $1:7471 -c 1 ${@:2} >/dev/null 2>&1; printf \"$? \"; }\n"
       "ctl() { portcap sim ctl $@ || exit; }\n" +
           script});
  return Sim(arguments);
}

void AwaitOutput(const Process& process, const std::string& words) {
  ASSERT_TRUE(Eventually(Deadline(kTimeout),
                         [&] { return process.output().find(words) != std::string::npos; }))
      << process.output() << process.errors();
}

auto OnlyTheSummary() { return testing::MatchesRegex("portcap sim: traffic: [^\n]*\n"); }

std::string FirstLine(const std::string& text) { return text.substr(0, text.find('\n')); }

// The server has carried data, so each of its threads has had work. The hub is the shell's parent.
TEST(SimTest, UsesNoCpuWhenIdle) {
  EXPECT_THAT(SimScript(R"(
      portcap ping --listen :7471 >/dev/null 2>&1 &
      until PORTCAP_HOST=b portcap ping 192.0.2.1:7471 -c 1 >/dev/null 2>&1; do :; done
      work() { for p in $PPID $!; do grep ctxt /proc/$p/task/*/status; cut -d' ' -f14,15 /proc/$p/stat; done; }
      for try in {1..40}; do
        before=$(work)
        sleep 0.5
        [[ $(work) == "$before" ]] && kill $! && echo rests && exit
      done)"),
              Ends(0, "rests"));
}

TEST(SimTest, EndsAsItsCommandDoesOrSaysWhyNot) {
  struct Case {
    Words arguments;
    int status;
    const char* words;
  };
  const Case cases[] = {
      {{"--", "sh", "-c", "echo $(id -u) | grep -vx 0 && exit 7"}, 7, kNoAttach},
      {{"--", "sh", "-c", "kill -USR1 $$"}, 128 + SIGUSR1, ""},
      {{"--", "no-such-program"}, 127, "cannot run no-such-program"},
      {{"--", "/etc/passwd"}, 126, "Permission denied"},
      {{"--", "sh", "-c",
        "cd $TMPDIR; echo true >bare; chmod +x bare; portcap sim -- ./bare; s=$?; rm bare; exit "
        "$s"},
       126,
       "#! line"},
      {{"--", "true"}, 0, "warning: no process used"},
      {{"--require-attach", "--", "true"}, 1, kNoAttach},
      {{"--require-attach", "--", "portcap", "sim", "ctl", "silence", "a"}, 1, kNoAttach},
      {{"--", "env", "PORTCAP_HOST=c", "portcap"}, 1, "the fabric has no host \"c\""},
      {{"--", "portcap", "sim", "--host", "b", "--", "portcap", "route", "192.0.2.1"},
       0,
       "192.0.2.2"},
      {{}, 2, "give either -- CMD"},
      {{"true"}, 2, "put -- before"},
      {{"--host", "c", "--", "true"}, 2, "no host"},
      {{"--fabric", "none.toml", "--", "true"}, 2, "none.toml"},
      {{"--capture", "none/x.pcap", "--", "true"}, 1, "none"},
      {{"--roce", "no-such", "--", "true"}, 2, "no Ethernet interface"},
      {{"--iwarp", "lo", "--host", "a", "--", "true"}, 2, "excludes"},
      {{"--no-mpa-crc", "--", "true"}, 2, "requires --iwarp"},
      {{"--", "portcap", "sim", "--roce", "lo", "--", "true"}, 1, "within a run"},
      {{"--server", "true"}, 2, "--client"},
      {{"--daemon", "--", "true"}, 2, "--server"},
      {{"--server", "exit 9", "--client", "true"}, 9, ""},
      {{"--server", "true", "--client", "true"}, 1, "ended without listening"},
      {{"--server", "sleep 100", "--client", "true", "--timeout", "50ms"},
       1,
       "did not listen within"},
      {{"--server", "portcap ping -l :1234 --once", "--client",
        "portcap ping 192.0.2.1:1234; exit 5"},
       5,
       ""},
      {{"ctl", "silence", "a"}, 2, "not under `portcap sim`"},
      {{"--", "portcap", "sim", "ctl", "port-down", "mixed0/3"}, 2, "mixed0/2"},
      {{"--", "portcap", "sim", "ctl", "loss", "roce"}, 2, "needs a chance"},
      {{"--", "portcap", "sim", "ctl", "loss", "roce", "101%"}, 2, "a chance from 0 to 1"},
      {{"--", "portcap", "sim", "ctl", "remove", "mixed0", "1"}, 2, "only loss"},
  };
  for (const auto& [arguments, status, words] : cases) {
    EXPECT_THAT(Sim(arguments), Ends(status, words)) << ShellJoin(arguments);
  }
}

TEST(SimTest, PortcapSeesTheSimulatedHostAsTheLiveOne) {
  const ProcessResult run = SimScript(
      "export PORTCAP_HOST=b; diff <(portcap ports -v) <(portcap ports -v --fabric builtin)");
  EXPECT_THAT(run, Ends(0, ""));
  EXPECT_THAT(run.errors, OnlyTheSummary());
}

TEST(SimTest, PingPassesOnEveryFabric) {
  const ProcessResult run = WithPingServer(R"(
      for address in $PORTCAP_SERVER_ADDRESS_{INFINIBAND,ROCE,IWARP} 192.0.2.129 [2001:db8::1]; do
        portcap ping $address:7471 -s 100000 --json | grep -e '"protocol"' -e '"pkey"' | tr -d ' \n'
      done)");
  EXPECT_EQ(run.output,
            R"("protocol":"infiniband","pkey":"0xffff","protocol":"roce","pkey":"0xffff",)"
            R"("protocol":"iwarp","pkey":null,"protocol":"infiniband","pkey":"0x8001",)"
            R"("protocol":"roce","pkey":"0xffff",)");
}

TEST(SimTest, CausesFaultsDuringARun) {
  const ProcessResult run = WithPingServer(R"(
      fail() { ping $1 --timeout 200ms ${@:2}; }
      ctl port-down mixed0/2; fail 198.51.100.1; ping 192.0.2.1
      ctl port-up mixed0/2; ping 198.51.100.1; echo
      ctl remove iwarp0; fail 203.0.113.1; ctl restore iwarp0; ping 203.0.113.1; echo
      ctl silence a; fail 192.0.2.1; ctl resume a; ping 192.0.2.1; echo
      ctl loss ib 100% --from a; fail 192.0.2.1; ctl loss ib 0; ping 192.0.2.1; echo
      ctl loss roce 1 --larger-than 512; ping 198.51.100.1 -s 256; fail 198.51.100.1 -s 4096)");
  EXPECT_THAT(run, Ends(0, "1 0 0 \n1 0 \n1 0 \n1 0 \n0 1 "));
}

TEST(SimTest, ProgramsGetDeviceRemovalIfTheFabricIsKilled) {
  if (!IsInstalled("rping")) GTEST_SKIP() << "rping is not installed; it is in rdmacm-utils";
  const Process sim = Must(Process::Start(AsUser({"portcap", "sim", "--", "bash", "-c", R"(
      rping -s -a 192.0.2.1 2>&1 &
      until PORTCAP_HOST=b rping -c -v -a 192.0.2.1 2>>client.log | { read && kill -KILL $PPID && cat >/dev/null; }
      do :; done
      wait; cat client.log; echo both ended)"})));
  AwaitOutput(sim, "both ended");
  EXPECT_THAT(sim.output(), ContainsRegex("device removal.*device removal"));
}

TEST(SimTest, LeavesNothingBehind) {
  const ProcessResult run = SimScript(R"(
      echo $PORTCAP_SIM; stat -c %a $PORTCAP_SIM
      sleep 100 & echo $!
      (setsid bash -c 'trap "" TERM; echo $$; exec sleep 100 >&-' &) | head -1)");
  const std::vector<std::string_view> lines = Split(Trim(run.output), '\n');
  ASSERT_EQ(lines.size(), 4) << run.errors;
  EXPECT_FALSE(fs::exists(lines[0]));
  EXPECT_EQ(lines[1], "700");
  EXPECT_FALSE(fs::exists(fs::path("/proc") / lines[2]));
  EXPECT_FALSE(fs::exists(fs::path("/proc") / lines[3]));
}

TEST(SimTest, ForwardsSignalsAndStillCleansUp) {
  for (const auto& [name, number] : {std::pair("INT", SIGINT), std::pair("TERM", SIGTERM)}) {
    const ProcessResult run =
        SimScript(fmt::format("echo $PORTCAP_SIM; kill -{} $PPID; exec sleep 100", name));
    EXPECT_THAT(run, Ends(128 + number, "/portcap-"));
    EXPECT_FALSE(fs::exists(FirstLine(run.output)));
  }
}

TEST(SimTest, KeepsAnExistingPreloadAndPassesOverAnUnfitTmpdir) {
  const fs::path spaced = Scratch() / "with space";
  fs::create_directory(spaced);
  fs::permissions(spaced, fs::perms::all);
  const ProcessResult run = SimScript("echo $LD_PRELOAD; portcap ports",
                                      {{"LD_PRELOAD", "libm.so.6"}, {"TMPDIR", spaced}});
  EXPECT_THAT(run, AllOf(Ends(0, "libm.so.6:/tmp/portcap-"), Ends(0, "iwarp0/1")));
  EXPECT_TRUE(fs::is_empty(spaced));
}

TEST(SimTest, CapturesHandshakesAndDataThatWiresharkDecodes) {
  if (!IsInstalled("tshark") || !IsInstalled("rping")) GTEST_SKIP() << "it needs tshark and rping";
  constexpr char kPackets[] =
      "ConnectRequest.*ConnectReply.*ReadyToUse.*Send Only.*Acknowledge.*Read Request.*"
      "Read Response First.*Read Response Last.*Write First.*Write Last.*Disconnect";
  constexpr char kFpdus[] = "MPA Request.*MPA Reply.*Send.*Read Request.*Read Response.*Write";
  for (const auto& [address, summary] :
       {std::pair{"192.0.2.1", kPackets}, {"198.51.100.1", kPackets}, {"203.0.113.1", kFpdus}}) {
    SCOPED_TRACE(address);
    ASSERT_THAT(Sim({"--capture", "run.pcap", "--server", "rping -s -C 1 -S 10000", "--client",
                     fmt::format("rping -c -C 1 -S 10000 -a {}", address)}),
                Ends(0, ""));
    // It takes a short Send for a malformed message of NFS's.
    const ProcessResult read = Must(RunProcess(
        AsUser({"tshark", "-nr", "run.pcap", "--disable-protocol=rpcordma", "-P", "-Oiwarp_mpa"}),
        kTimeout));
    EXPECT_THAT(read.output, ContainsRegex(summary));
    EXPECT_THAT(read.output, testing::Not(ContainsRegex("Malformed|Bad CRC")));
  }
}

TEST(SimTest, ShowsADeviceWithIwarpAndOtherPortsAsTwo) {
  Must(ReplaceFile(Scratch() / "both.toml", R"(format = 1
      [[host]]
      name = "only"
      port = [{ name = "both0/1", protocol = "iwarp", addresses = ["203.0.113.1/24"] },
              { name = "both0/2", protocol = "roce", addresses = ["198.51.100.1/24"] }]
      [[change]]
      at = "1h"
      host = "only"
      action = "port_down"
      target = "both0/2")"));
  const ProcessResult run =
      Sim({"--fabric", "both.toml", "--", "sh", "-c",
           "portcap ports; echo_address 203.0.113.1; echo_address 198.51.100.1"});
  EXPECT_THAT(run.output, ContainsRegex("both0/1 +[Rr]o[Cc][Ee].*both0_iw/1 +i.*sum 210\nsum 210"));
}

TEST(SimTest, RunsSanitizedProgramsAndStillShowsTheirBugs) {
#ifdef __clang__
  GTEST_SKIP() << "clang's TSan reports a race within librdmacm, which g++'s does not";
#endif
  for (const auto& [program, finding] :
       {std::pair("echo_address", "heap-buffer-overflow"), std::pair("echo_thread", "data race")}) {
    for (const char* address : {"192.0.2.1", "198.51.100.1", "203.0.113.1"}) {
      const ProcessResult run = Sim({"--", program, address});
      EXPECT_THAT(run, Ends(0, "sum 210")) << program << " " << address;
      EXPECT_THAT(run.errors, OnlyTheSummary());
    }
    const ProcessResult buggy =
        Sim({"--", "env", "-u", "ASAN_OPTIONS", "-u", "TSAN_OPTIONS", program, "192.0.2.1", "bug"});
    EXPECT_THAT(buggy.errors, AllOf(HasSubstr(finding), Not(HasSubstr("libportcap_sim"))));
  }
}

// Without their versions.
std::set<std::string> ExportsOf(const std::string& library) {
  const Words argv{"nm", "--dynamic", "--defined-only", "--format=just-symbols", library};
  const std::string listing = Must(RunProcess({.argv = argv}, kTimeout)).output;
  std::set<std::string> names;
  for (const std::string_view line : Split(Trim(listing), '\n')) {
    names.emplace(line.substr(0, line.find('@')));
  }
  return names;
}

constexpr const char* kLibrary = "fabric/preload/libportcap_sim.so";

TEST(LibraryTest, ReplacesEveryVerbThatTakesADeviceOrAnObject) {
  const auto takes_neither = testing::MatchesRegex(
      "IBVERBS_.*|ibv_.*_str|ibv_copy_.*_kern|.*rate.*|ibv_do(nt)?fork_range|ibv_get_sysfs_path|"
      "ibv_read_sysfs_file");
  const auto only_for_providers = testing::MatchesRegex(
      "ibv_cmd_.*|.*ioctl.*|_*verbs_.*|ibv_register_driver|ibv_read_ibdev_sysfs_file");
  Dl_info installed{};
  ASSERT_NE(dladdr(dlsym(RTLD_DEFAULT, "ibv_wc_status_str"), &installed), 0);
  std::set<std::string> left = ExportsOf(installed.dli_fname);
  ASSERT_GT(left.size(), 100);
  for (const std::string& name : ExportsOf(kLibrary)) left.erase(name);
  EXPECT_THAT(left, testing::Each(testing::AnyOf(takes_neither, only_for_providers)));
}

// Whatever it exported or loaded could displace a program's own.
TEST(LibraryTest, BringsNothingElseAlong) {
  EXPECT_THAT(ExportsOf(kLibrary), testing::Each(Not(testing::StartsWith("_Z"))));
  EXPECT_THAT(
      SimScript("cat /proc/$$/maps").output,
      AllOf(HasSubstr("libportcap_sim"), Not(ContainsRegex("libstdc|libfmt|libibverbs|libnl"))));
}

}  // namespace
}  // namespace portcap::sim
