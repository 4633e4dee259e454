// `portcap doctor` on faults staged in a real kernel.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "portcap/base/text.h"
#include "portcap/tests/lab/fixture.h"

namespace portcap::lab {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

struct Finding {
  std::string title;  // "SEVERITY ID PORT"
  std::string text;   // The cause, the evidence and the remedy.
  std::optional<std::string> command;
};

void Describe(Json& json, Finding& finding) {
  std::string severity;
  std::string id;
  std::optional<std::string> port;
  Words lines;
  json.Field("severity", severity);
  json.Field("id", id);
  json.Field("port", port);
  json.Field("evidence", lines);
  json.Field("cause", lines.emplace_back());
  json.Field("remedy", lines.emplace_back());
  json.Field("command", finding.command);
  finding.title = fmt::format("{} {} {}", severity, id, port.value_or("-"));
  finding.text = Join(lines, "\n");
}

class Answer {
 public:
  explicit Answer(std::string json)
      : json_(std::move(json)), findings_(FieldOf<std::vector<Finding>>(json_, "findings")) {}

  const std::string& json() const { return json_; }

  // The titles of the errors and warnings.
  Words Faults() const {
    Words titles;
    for (const Finding& finding : findings_) {
      if (!finding.title.starts_with("note")) titles.push_back(finding.title);
    }
    return titles;
  }

  // For a test that has set an rxe netdev down, after which Linux 6.12 leaves QP1 stopped.
  Words FaultsButQp1() const {
    Words titles = Faults();
    std::erase_if(titles, [](const std::string& title) {
      return title.starts_with("error management_qp_failed");
    });
    return titles;
  }

  // The test ends here if there is none.
  Finding operator[](const std::string& title) const {
    const auto found = std::ranges::find(findings_, title, &Finding::title);
    if (found == findings_.end()) throw std::runtime_error("no " + title + " in " + json_);
    return *found;
  }

 private:
  std::string json_;
  std::vector<Finding> findings_;
};

// `before` is shell text that sets up the process.
Answer Doctor(const std::string& arguments = "", const std::string& before = "") {
  return Answer(
      Shell(fmt::format("{} $PORTCAP doctor --json {} || [ $? = 1 ]", before, arguments)));
}

// The same, checked against the answer from a snapshot.
Answer DoctorTwice(const std::string& arguments = "", const std::string& before = "") {
  Answer live = Doctor(arguments, before);
  Shell(before + " $PORTCAP snapshot >/run/snapshot");
  EXPECT_EQ(Doctor(arguments + " --snapshot /run/snapshot").json(), live.json());
  return live;
}

void Paste(const Finding& finding) { Shell(finding.command.value()); }

// It waits, as a job does, until it is destroyed.
class Job {
 public:
  explicit Job(const std::string& launcher)
      : process_(Must(Process::Start(
            {.argv = {"sh", "-c", launcher + " sh -c 'echo $$; exec tail -f /dev/null'"}}))) {
    const auto started = [&] { return process_.output().ends_with('\n'); };
    if (!Eventually(Deadline(kTimeout), started)) throw std::runtime_error("no job started");
  }

  std::string pid() const { return std::string(Trim(process_.output())); }

 private:
  Process process_;
};

void AwaitCarrier(const std::string& link) {
  Shell(fmt::format("until read state </sys/class/net/{}/operstate && [ $state = up ]; do :; done",
                    link));
}

class DoctorTest : public LabTest {
 protected:
  static void AddRxe() {
    AddDevices({"rxe0"});
    Ip("address add 192.0.2.1/24 dev d0");
    AwaitGid("192.0.2.1");
  }
};

// Linux 6.12 has this fault, and 6.1 has not.
TEST_F(DoctorTest, FindsAStoppedQp1ExactlyWhenNothingConnects) {
  AddRxe();
  Ip("link set d0 down\nlink set d0 up");
  AwaitGid("192.0.2.1");
  const auto connects = [] {
    return Connect("192.0.2.1:1", {.timeout = std::chrono::seconds(3)}).error().code ==
           ErrorCode::kNoListener;
  };
  const Answer answer = DoctorTwice();
  if (!connects()) {
    Paste(answer["error management_qp_failed rxe0/1"]);
    AwaitGid("192.0.2.1");
    EXPECT_TRUE(connects());
  } else {
    EXPECT_THAT(answer.Faults(), IsEmpty());
  }
  EXPECT_THAT(Doctor().Faults(), IsEmpty());
  EXPECT_THAT(Doctor().json(), testing::Not(HasSubstr("QP1")));
}

TEST_F(DoctorTest, Cases09To12AHealthyHostOfEveryKind) {
  AddDevices({"rxe0", "siw1"});
  AddMixedCard();
  Ip(R"(link set ib0 up
        address add 10.0.0.1/24 dev ib0
        address add 203.0.113.1/24 dev d1
        address add 198.51.100.1/24 dev e0
        address add 192.0.2.1/24 dev d0)");
  AwaitGid("192.0.2.1");
  AwaitCarrier("ib0");
  const Answer answer = DoctorTwice("10.0.0.2 --expect-ports 4");
  EXPECT_THAT(answer.Faults(), IsEmpty()) << answer.json();
  EXPECT_THAT(answer["note mixed_link_layers -"].text, HasSubstr("RoCE: mixed0/2, rxe0/1"));
  EXPECT_THAT(answer["note iwarp_needs_cm siw1/1"].text, HasSubstr("has shared receive queues"));
  EXPECT_THAT(answer["note path mixed0/1"].text, HasSubstr("pkey index 0"));
  EXPECT_THAT(answer["note small_mtu rxe0/1"].text, HasSubstr("RDMA MTU of 1024"));
}

TEST_F(DoctorTest, Cases01To04And07AWrongGidIndex) {
  AddDevices({"rxe0"});
  Ip("address add 2001:db8::1/64 dev d0 nodad");
  AwaitGid("2001:db8::1");
  for (const std::string wrong : {"export NCCL_IB_GID_INDEX=0;", "export NCCL_IB_HCA=rxe0;"}) {
    const Finding found = Doctor("", wrong)["warning variable_gid_unroutable rxe0/1"];
    EXPECT_EQ(found.command, "export NCCL_IB_GID_INDEX=1");
  }
  Ip("address add 192.0.2.1/24 dev d0\naddress delete 2001:db8::1/64 dev d0");
  ASSERT_TRUE(Eventually(Deadline(kTimeout), [] {
    return ReadHost().table.ports[0].gids.back().index == 2 &&
           ReadHost().table.ports[0].gids.size() == 2;
  }));
  const std::string stale = "export UCX_IB_GID_INDEX=1 UCX_UD_VERBS_ETH_DGID_CHECK=n;";
  const Finding found = DoctorTwice("", stale)["error variable_gid_empty rxe0/1"];
  EXPECT_THAT(Doctor("192.0.2.2", stale + found.command.value() + ";").Faults(), IsEmpty());
}

TEST_F(DoctorTest, Cases05And08AJobInANetworkNamespace) {
  AddRxe();
  const Job job("NCCL_IB_GID_INDEX=1 unshare --net");
  const std::string inside = "nsenter --net --target " + job.pid();
  EXPECT_THAT(Doctor("", inside)["error no_gid rxe0/1"].text, HasSubstr("another namespace's"));

  Shell(fmt::format(R"(ip link add link d0 name net1 netns {0} type macvlan
                       {1} ip link set net1 up
                       {1} ip address add 192.0.2.5/24 dev net1)",
                    job.pid(), inside));
  const Host host = AwaitGid("192.0.2.5");
  const Gid gid = IpAddress::Parse("192.0.2.5")->ToGid();
  const int index = std::ranges::find(host.table.ports[0].gids, gid, &GidEntry::gid)->index;
  const std::string mounts = Shell("cat /proc/self/mounts");
  const Answer answer = Doctor("--save /run/job --pid " + job.pid());
  EXPECT_EQ(answer.Faults(), Words{"error variable_gid_empty rxe0/1"}) << answer.json();
  EXPECT_EQ(answer["error variable_gid_empty rxe0/1"].command,
            fmt::format("export NCCL_IB_GID_INDEX={}", index));
  EXPECT_EQ(Doctor("--snapshot /run/job").json(), answer.json());
  EXPECT_EQ(Shell("cat /proc/self/mounts"), mounts);
  Shell(inside + " ip link delete net1");
}

TEST_F(DoctorTest, Cases13And14And19OnInfiniBand) {
  const auto set = [](std::string_view parameter, std::string_view value) {
    Shell(fmt::format("echo {} >/sys/module/portcap_mixed/parameters/{}", value, parameter));
  };
  AddMixedCard();
  Ip("link add name eno1 up type dummy\naddress add 198.51.100.1/24 dev eno1");
  const Answer bare = Doctor("198.51.100.7");
  EXPECT_THAT(bare["error no_path -"].text, HasSubstr("ib0 has no address"));
  EXPECT_THAT(bare["warning no_address mixed0/1"].text, HasSubstr("dev ib0"));

  Ip(R"(link set ib0 up
        link add link ib0 name limited type ipoib pkey 0x8002
        link add link ib0 name absent type ipoib pkey 0x8009
        address add 10.2.0.1/24 dev limited
        address add 10.9.0.1/24 dev absent)");
  set("pkeys", "0x7fff,0x8001,0,0x0002");
  const Answer answer = DoctorTwice();
  EXPECT_THAT(answer["error pkey_missing mixed0/1"].text, HasSubstr("partition 0x0009"));
  EXPECT_THAT(answer["warning pkey_limited mixed0/1"].text, HasSubstr("shows pkey 0x8002"));
  EXPECT_EQ(answer["warning first_pkey_unusable mixed0/1"].command,
            "export NCCL_IB_PKEY=1 UCX_IB_PKEY=0x0001");

  set("ib_state", "init");
  set("roce_state", "down");
  const Answer idle = Doctor();
  EXPECT_EQ(idle.Faults(), (Words{"error no_active_port -", "error no_subnet_manager mixed0/1"}));
  EXPECT_THAT(idle["note port_down mixed0/2"].text, HasSubstr("is down"));
}

TEST_F(DoctorTest, Cases15And16StackedLinks) {
  AddDevices({"rxe0", "rxe1"});
  Ip(R"(link add name bond0 up type bond mode active-backup
        link set d0 down
        link set d1 down
        link set d0 master bond0
        link set d1 master bond0
        address add 192.0.2.1/24 dev bond0)");
  const Host host = AwaitGid("192.0.2.1");
  const std::string chosen =
      PortOf(host, Must(Must(AskKernel(AddressOf("192.0.2.1"), {})).QueryBinding()));
  const Answer answer = Doctor();
  EXPECT_THAT(answer.FaultsButQp1(), IsEmpty()) << answer.json();
  EXPECT_THAT(answer["note bond_spans_ports " + chosen].text, HasSubstr("is a member"));

  Ip(R"(link add link bond0 name twin up type vlan id 7
        address add 192.0.2.1/32 dev twin
        address add 10.7.0.1/24 dev twin)");
  AwaitGid("10.7.0.1");
  EXPECT_THAT(Doctor()["warning gid_ambiguous " + chosen].text, HasSubstr("on twin"));
}

TEST_F(DoctorTest, Cases17And18SubnetsAndRails) {
  AddDevices({"rxe0", "rxe1", "rxe2"});
  Ip(R"(address add 192.0.2.11/24 dev d0
        address add 192.0.2.12/24 dev d1
        address add 10.7.0.1/24 dev d2)");
  AwaitGid("10.7.0.1");
  const std::string ask = "ip route get 192.0.2.7 from 192.0.2.12";
  const Answer answer = DoctorTwice("10.7.0.2 --from 192.0.2.11");
  EXPECT_THAT(answer["note separate_rails -"].text, HasSubstr("no route to 10.7.0.0/24"));
  EXPECT_THAT(answer["warning path_doubtful rxe0/1"].text, HasSubstr("rxe2/1 is in its subnet"));
  EXPECT_THAT(Shell(ask), HasSubstr("dev d0"));

  Paste(answer["warning shared_subnet rxe1/1"]);
  EXPECT_THAT(Shell(ask), HasSubstr("dev d1"));
  EXPECT_THAT(Doctor().Faults(), IsEmpty());
  Shell(R"(ip rule delete from 192.0.2.12
           cd /proc/sys/net/ipv4/conf/all && echo 0 >arp_ignore && echo 0 >arp_announce)");
}

TEST_F(DoctorTest, Case28TheLockedMemoryLimit) {
  AddRxe();
  const std::string unprivileged = " setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock";
  const std::string low = "ulimit -S -l 64;";
  const Finding found = Doctor("", low + unprivileged)["error memory_lock -"];
  EXPECT_THAT(Doctor("", low + found.command.value() + ";" + unprivileged).Faults(), IsEmpty());
  EXPECT_THAT(Doctor("", low)["note memory_lock -"].text, HasSubstr("with CAP_IPC_LOCK"));

  const Job job("ulimit -l 8192;" + unprivileged);
  Paste(Doctor("--pid " + job.pid())["warning memory_lock -"]);
  EXPECT_THAT(Doctor("--pid " + job.pid()).Faults(), IsEmpty());
}

TEST_F(DoctorTest, Case29NodesAndProviders) {
  AddDevices({"rxe0", "siw1"});
  Ip("address add 203.0.113.1/24 dev d1\naddress add 192.0.2.1/24 dev d0");
  AwaitGid("192.0.2.1");
  // In a mount namespace, as in a container, so that the guest keeps its own.
  const Job job(R"(unshare --mount sh -c 'cp -a /dev/infiniband /dev/shm/nodes
      mount --bind /dev/shm/nodes /dev/infiniband
      mount -t tmpfs none /etc/libibverbs.d
      echo driver rxe >/etc/libibverbs.d/rxe.driver
      cd /dev/infiniband && rm rdma_cm uverbs0 && exec "$@"' sh)");
  const std::string inside = "nsenter --mount --target " + job.pid();
  const Words faults{"error verbs_node_missing rxe0/1", "error no_provider siw1/1",
                     "error cm_node_unusable -"};
  const Answer answer = Doctor("", inside);
  EXPECT_EQ(answer.Faults(), faults);
  EXPECT_EQ(Doctor("--pid " + job.pid()).Faults(), faults);
  for (const std::string& title : {faults[0], faults[2]}) {
    Shell(inside + " sh -c " + ShellQuote(answer[title].command.value()));
  }
  EXPECT_EQ(Doctor("", inside).Faults(), Words{"warning no_provider siw1/1"});
  Shell("rm -r /dev/shm/nodes; chmod 600 /dev/infiniband/uverbs0");

  const Job nobody("setpriv --reuid 65534 --regid 65534 --clear-groups");
  Paste(Doctor("--pid " + nobody.pid())["warning verbs_node_denied rxe0/1"]);
  EXPECT_THAT(Doctor("--pid " + nobody.pid()).Faults(), IsEmpty());
}

TEST_F(DoctorTest, ListsAJobsQueuePairs) {
  AddRxe();
  const Ends ends = ConnectToSelf(AddressOf("192.0.2.1"));
  const std::string pid = fmt::format("--pid {}", getpid());
  // The client's. The thread that made the server's has ended, so the kernel names no owner.
  EXPECT_THAT(Doctor(pid)["note queue_pairs -"].text, HasSubstr("in RTS on rxe0/1: RC"));
  EXPECT_THAT(Doctor("--pid 1")["note queue_pairs -"].text, HasSubstr("has 0 QPs"));
}

TEST_F(DoctorTest, SeesALinkFallAndSetsItUpAgain) {
  AddRxe();
  Process sampler =
      Must(Process::Start({.argv = PortcapCommand({"doctor", "--json", "--sample", "2s"}),
                           .streams = OutputCapture::kSeparate}));
  ASSERT_TRUE(Eventually(Deadline(kTimeout), [&] { return !sampler.errors().empty(); }));
  Ip("link set d0 down");
  ASSERT_EQ(sampler.Wait(Deadline(kTimeout)), 0);
  EXPECT_THAT(Answer(sampler.output())["warning errors_rising rxe0/1"].text,
              HasSubstr("link_downed rose by"));

  Paste(Doctor()["error port_down rxe0/1"]);
  AwaitGid("192.0.2.1");
  EXPECT_THAT(Doctor().FaultsButQp1(), IsEmpty());
}

}  // namespace
}  // namespace portcap::lab
