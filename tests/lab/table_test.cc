// What reading the table costs, and what it gives when the host is against it.

#include <fmt/core.h>
#include <sys/time.h>

#include <csignal>

#include "portcap/addr/linux/live_host.h"
#include "portcap/addr/linux/read_system.h"
#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/linux/verbs_probe.h"
#include "portcap/tests/lab/fixture.h"

namespace portcap::lab {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class TableTest : public LabTest {
 protected:
  void SetUp() override {
    ASSERT_NO_FATAL_FAILURE(LabTest::SetUp());
    AddDevices({"siw0", "rxe1", "rxe2"});
    Ip("address add 192.0.2.1/24 dev d1");
    host = AwaitGid("192.0.2.1");
  }

  Host host;
};

// Those on files, devices and netlink. How many threads start, and so the rest, depends on timing.
std::string Trace(const std::string& arguments) {
  Shell(R"(strace -f -qq -o /run/trace -e status=successful,failed -e \
           trace=%file,read,close,getdents64,ioctl,sendmsg,recvmsg "$PORTCAP" )" +
        arguments);
  return Must(ReadFile("/run/trace"));
}

std::ptrdiff_t Lines(const std::string& trace, std::string_view with = " = ") {
  return std::ranges::count_if(Split(trace, '\n'),
                               [&](std::string_view line) { return line.find(with) != line.npos; });
}

TEST_F(TableTest, VerbsGivesWhatSysfsDoes) {
  const Host files = Must(ReadSysroot("/", kTimeout));
  ASSERT_EQ(files.table.ports.size(), 3U);
  for (const Port& slow : files.table.ports) {
    SCOPED_TRACE(slow.Name());
    const Port& fast = *FindPort(host.table, slow.Name());
    EXPECT_EQ(fast.device.can_open, true);
    EXPECT_EQ(fast.caps, slow.caps);
    EXPECT_EQ(fast.gids, slow.gids);
    EXPECT_EQ(fast.pkeys, slow.pkeys);
    EXPECT_EQ(fast.rate_gbps, slow.rate_gbps);
    EXPECT_EQ(fast.lanes, slow.lanes);
  }
}

TEST_F(TableTest, EachDeviceTakesFewSystemCalls) {
  const std::ptrdiff_t three = Lines(Trace("ports --json"));
  AddDevices({"siw3", "rxe4", "siw5", "rxe6"});
  const std::ptrdiff_t each = (Lines(Trace("ports --json")) - three) / 4;
  EXPECT_GT(each, 10);
  EXPECT_LE(each, 40);
  EXPECT_LE(three - 3 * each, 200) << "to start";
}

TEST_F(TableTest, ReadsOnlyWhatMatters) {
  Shell("echo driver mlx4 >/etc/libibverbs.d/mlx4.driver");
  const std::string port = Trace("rxe1/1");
  const std::string route = Trace("route 192.0.2.2");
  Shell("rm /etc/libibverbs.d/mlx4.driver");
  for (const std::string& trace : {port, route}) {
    EXPECT_EQ(Lines(trace, "O_RDWR"), 1) << "devices opened in\n" << trace;
    EXPECT_EQ(Lines(trace, "node_desc"), 1);
    EXPECT_THAT(trace, Not(HasSubstr("libmlx4")));
  }
  EXPECT_THAT(port, Not(HasSubstr("/infiniband/rxe2")));
  EXPECT_THAT(port, Not(HasSubstr("/infiniband/siw0")));
}

TEST_F(TableTest, ADeviceThatGoesWhileItIsReadIsLeftOut) {
  bool removed = false;
  const VerbsProber prober = [&](const std::set<std::string>& drivers) -> VerbsProbe {
    return [&, probe = MakeVerbsAccess().prober(drivers)](const std::string& name) {
      if (name == "rxe1" && !std::exchange(removed, true)) Shell("rdma link delete rxe1");
      return probe(name);
    };
  };
  const PortTable table = Must(ReadLiveTable(host.links, prober, kTimeout));
  EXPECT_THAT(table.ports, ElementsAre(host.table.ports.at(1), host.table.ports.at(2)));
  EXPECT_THAT(table.unread, testing::IsEmpty());
}

TEST_F(TableTest, SignalsChangeNothing) {
  const struct sigaction interrupt = {[](int) {}};  // Without SA_RESTART.
  ASSERT_EQ(sigaction(SIGALRM, &interrupt, nullptr), 0);
  const itimerval often{{0, 3000}, {0, 3000}};
  ASSERT_EQ(setitimer(ITIMER_REAL, &often, nullptr), 0);
  for (int i = 0; i < 20; ++i) {
    const auto read = LiveHostSource(MakeVerbsAccess)->Current();
    EXPECT_TRUE(read && (*read)->table == host.table && (*read)->ip == host.ip);
  }
  const itimerval never{};
  setitimer(ITIMER_REAL, &never, nullptr);
}

TEST_F(TableTest, TooFewDescriptorsNeverGiveAWrongAnswer) {
  for (const std::string command : {"ports -v", "route 192.0.2.2"}) {
    const auto run = [&](int limit) {
      return Finish(
          {"sh", "-c", fmt::format(R"(ulimit -n {}; exec "$PORTCAP" {})", limit, command)});
    };
    const std::string right = run(1024).output;
    int limit = 4;  // With three, no library can be loaded.
    ProcessResult tried = run(limit);
    for (; tried.status != 0 && limit < 32; tried = run(++limit)) {
      EXPECT_THAT(tried.errors, HasSubstr("ulimit -n")) << command << " with " << limit;
      EXPECT_EQ(tried.output, "");
    }
    EXPECT_EQ(tried.output, right) << command << " with " << limit;
  }
}

TEST_F(TableTest, AFullDiskKeepsTheOldSnapshot) {
  const ProcessResult run = Finish({"unshare", "--mount", "sh", "-c", R"(
    mount -t tmpfs -o size=8k tmpfs /mnt && echo old >/mnt/host.json
    "$PORTCAP" snapshot -o /mnt/host.json; echo $? $(ls -A /mnt) $(cat /mnt/host.json))"});
  EXPECT_EQ(run.output, "1 host.json old\n");
  EXPECT_THAT(run.errors, HasSubstr("No space left on device"));
}

}  // namespace
}  // namespace portcap::lab
