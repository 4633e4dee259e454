#include "portcap/tests/sim/fixture.h"

#include <fmt/core.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>

#include "portcap/addr/simulated.h"
#include "portcap/base/file.h"
#include "portcap/base/text.h"

namespace portcap::sim {
namespace {

namespace fs = std::filesystem;

bool UnderSim() { return std::getenv(kSimVariable) != nullptr; }

// The fabric's addresses may be someone's on the real network. Where the kernel allows, not even a
// broken build can reach them.
void LeaveTheNetwork() {
  if (unshare(CLONE_NEWNET) != 0) return;
  const Fd any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq loopback{.ifr_ifrn = {"lo"}};
  loopback.ifr_flags = IFF_UP;
  ASSERT_EQ(ioctl(any.get(), SIOCSIFFLAGS, &loopback), 0);
}

TemporaryDirectory MakeScratch() {
  LeaveTheNetwork();
  // Not in Bazel's TMPDIR, which another user cannot enter.
  TemporaryDirectory scratch = Must(TemporaryDirectory::CreateIn("/tmp"));
  fs::permissions(scratch.path(), fs::perms::all);
  for (const fs::path program :
       {"tools/portcap", "tests/sim/sim_test", "tests/sim/echo_address", "tests/sim/echo_thread",
        "tests/sim/deny_unshare", "tests/sim/static_connect", "tests/sim/workload/workload"}) {
    if (fs::exists(program)) fs::copy_file(program, scratch.path() / program.filename());
  }
  return scratch;
}

}  // namespace

const fs::path& Scratch() {
  static const TemporaryDirectory scratch = MakeScratch();
  return scratch.path();
}

ProcessOptions AsUser(Words argv, Variables environment) {
  argv.insert(argv.begin(), {"env", "--chdir", Scratch()});
  if (geteuid() == 0) {
    argv.insert(argv.begin(), {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"});
  }
  environment.emplace("PATH", Scratch().native() + ":/usr/bin:/bin");
  environment.emplace("TMPDIR", Scratch());
  return {.argv = argv, .environment = environment, .streams = OutputCapture::kSeparate};
}

ProcessResult RunAsUser(Words argv, Variables environment) {
  Process process = Must(Process::Start(AsUser(std::move(argv), std::move(environment))));
  const std::optional<int> status = process.Wait(Deadline(kTimeout));
  EXPECT_TRUE(status) << "it did not end";
  return {status.value_or(-1), process.output(), process.errors()};
}

ProcessResult Sim(Words arguments, Variables environment) {
  arguments.insert(arguments.begin(), {"portcap", "sim"});
  return RunAsUser(std::move(arguments), std::move(environment));
}

ProcessResult SimScript(const std::string& script, Variables environment) {
  return Sim({"--", "bash", "-c", script}, std::move(environment));
}

ProcessResult SimWorkload(std::string_view arguments, Words options) {
  options.insert(options.end(), {"--", "workload"});
  for (const std::string_view word : Split(arguments, ' ')) options.emplace_back(word);
  return Sim(std::move(options));
}

BusyLoops::BusyLoops(int count) {
  for (int i = 0; i < count; ++i) {
    threads_.emplace_back([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
      }
    });
  }
}

bool IsInstalled(const std::string& program) { return fs::exists("/usr/bin/" + program); }

bool CanIsolate() {
  static const bool allowed =
      RunAsUser({"unshare", "--map-root-user", "--net", "--mount", "true"}).status == 0;
  return allowed;
}

ProcessResult SimWithoutNamespaces(Words arguments, Variables environment) {
  arguments.insert(arguments.begin(), {"deny_unshare", "portcap", "sim"});
  return RunAsUser(std::move(arguments), std::move(environment));
}

bool RanUnderSim(Words options) {
  if (UnderSim()) return false;
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  const std::string filter =
      fmt::format("--gtest_filter={}.{}", test.test_suite_name(), test.name());
  // Bazel's variables would have it write our results, or run only a share of the one test.
  const std::string script = "unset ${!TEST_*} ${!GTEST_*} XML_OUTPUT_FILE; sim_test " + filter;
  options.insert(options.end(), {"--", "bash", "-c", script});
  EXPECT_THAT(Sim(std::move(options)), Ends(0, "[  PASSED  ] 1 test."));
  return true;
}

}  // namespace portcap::sim
