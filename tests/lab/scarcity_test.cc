// The library, short of descriptors or locked memory, and under a hail of signals. Each runs in a
// child, which is also a test of using the library after a fork.

#include <sys/resource.h>
#include <sys/time.h>

#include <atomic>
#include <thread>

#include "portcap/tests/consumer/meeting.h"
#include "portcap/tests/lab/child.h"
#include "portcap/tests/lab/fixture.h"

namespace portcap::lab {
namespace {

constexpr uid_t kNobody = 65534;

void Require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

void Limit(int resource, rlim_t most) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = most;
  Require(setrlimit(resource, &limit) == 0, "setrlimit failed");
}

class ScarcityTest : public DeviceTest {};

TEST_P(ScarcityTest, WithAnyNumberOfDescriptorsConnectWorksOrSaysWhatItLacks) {
  Listener listener = Must(Listener::Open("192.0.2.1:0"));
  const std::vector<Endpoint> peer = listener.endpoints();
  const std::jthread server([&](const std::stop_token& stop) {
    while (Result<Request> request = listener.AwaitRequest({kForever, stop})) {
      std::ignore = std::move(*request).Accept({.stop = stop});
    }
  });
  constexpr int kShort = 2;
  int status = 0;
  int spare = 0;
  do {
    status = Child([&] {
               std::vector<Fd> taken;
               Limit(RLIMIT_NOFILE, 128);
               while (Fd fd{dup(0)}) taken.push_back(std::move(fd));
               taken.resize(taken.size() - static_cast<std::size_t>(spare));
               const auto connection = Connect(peer);
               if (connection) return;
               Require(connection.error().remedy.find("ulimit -n") != std::string::npos,
                       testing::PrintToString(connection));
               _exit(kShort);
             }).Wait();
    EXPECT_THAT(status, testing::AnyOf(0, W_EXITCODE(kShort, 0))) << spare << " to spare";
  } while (status != 0 && ++spare < 32);
  EXPECT_EQ(status, 0);
  EXPECT_GT(spare, 1);
}

TEST_P(ScarcityTest, WithoutLockedMemoryOnlyTheRequestFails) {
  Shell("chmod 666 /dev/infiniband/*");
  const auto work = [] {
    // This leaves the thread a channel, which Linux shuts to it once it is another user.
    const Ends as_root = ConnectToSelf(AddressOf("192.0.2.1"));
    Limit(RLIMIT_MEMLOCK, rlim_t{64} << 10);
    Require(setuid(kNobody) == 0, "setuid failed");
    Ends ends = ConnectToSelf(AddressOf("192.0.2.1"));
    const auto overdraw = [&] {
      const Buffer large(std::size_t{1} << 20);
      const Result<void> posted = ends.client.PostSend(large);
      Require(!posted && posted.error().remedy.find("ulimit -l") != std::string::npos,
              testing::PrintToString(posted));
    };
    overdraw();
    Require(Carry(ends.client, ends.server) == "hello", "the connection was harmed");
    Limit(RLIMIT_MEMLOCK, 0);  // Which gives another errno.
    overdraw();
  };
  EXPECT_EQ(Child(work).Wait(), 0);
}

TEST_P(ScarcityTest, SignalsInterruptNothing) {
  const auto work = [] {
    static std::atomic<int> signals = 0;
    struct sigaction action{};  // Without SA_RESTART.
    action.sa_handler = [](int) { ++signals; };
    sigaction(SIGALRM, &action, nullptr);
    const itimerval often{{.tv_usec = 700}, {.tv_usec = 700}};
    setitimer(ITIMER_REAL, &often, nullptr);
    for (int i = 0; i < 10 || signals < 100; ++i) {
      Ends ends = ConnectToSelf(AddressOf("192.0.2.1"));
      const Buffer buffer(8);
      Must(ends.server.PostReceive(buffer));
      Must(ends.client.PostSend(buffer));
      Must(ends.server.AwaitCompletion(kTimeout));
    }
  };
  EXPECT_EQ(Child(work).Wait(), 0);
}

// Counts are steady where times are not, so the benchmarks' are pinned.
class CostTest : public LabTest {};

TEST_F(CostTest, RequestsAllocateNothing) {
  const auto bin = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  const ProcessResult bench =
      Must(RunProcess({.argv = {bin / "bench/connections/bench", "allocations"}}, 4 * kTimeout));
  EXPECT_THAT(bench.output, testing::HasSubstr("at most 0: met"));
}

INSTANTIATE_TEST_SUITE_P(, ScarcityTest, testing::Values("rxe", "siw"),
                         [](const auto& row) { return row.param; });

}  // namespace
}  // namespace portcap::lab
