// Host lists, and snapshots as launchers deliver them.

#include "portcap/addr/snapshot.h"
#include "portcap/tools/commands/compare/test_hosts.h"
#include "portcap/tools/common/snapshot_stream.h"

namespace portcap::compare {
namespace {

TEST(HostListTest, FoldsWhatItExpands) {
  for (const char* list :
       {"gpu[01-03,07],login", "n[8-11]", "n[098-101].dc1", "10.0.0.[1-3]", "a1b,a2", "n[1,01]"}) {
    EXPECT_EQ(FoldHosts(Must(ExpandHosts(list))), list);
  }
  EXPECT_THAT(Must(ExpandHosts("r[1-2]n[1,3]")), ElementsAre("r1n1", "r1n3", "r2n1", "r2n3"));
  EXPECT_THAT(Must(ExpandHosts("# rack 1\r\na slots=8\r\n\r\nb, c # spare")),
              ElementsAre("a", "b", "c"));
}

TEST(HostListTest, FoldsPortsByDevice) {
  EXPECT_EQ(FoldPorts(std::vector<std::string>{"mlx5_1/1", "mlx5_0/1", "mlx5_0/2"}),
            "mlx5_0/2,mlx5_[0-1]/1");
}

TEST(HostListTest, RefusesABadList) {
  for (const char* list :
       {"n[1-", "n[3-1]", "n[]", "n[a]", "n[0-4000000000]", "n[1-2000][1-2000]", " ,"}) {
    EXPECT_THAT(ExpandHosts(list), FailsWith(ErrorCode::kInvalidArgument, "the host list")) << list;
  }
}

TEST(HostListTest, NamesTheSilent) {
  const std::vector<NamedSnapshot> members{
      {{}, "", {"N1.dc1"}}, {{}, "", {"n2"}}, {{}, "", {"10.0.0.1"}}};
  EXPECT_THAT(
      SilentHosts(Must(ExpandHosts("n1 n1.dc2 n2.dc1 pod/n2 root@n1 n3 n3 10.0.0.[1-2]")), members),
      ElementsAre("n1.dc2", "n3", "10.0.0.2"));
}

TEST(HostListTest, LeavesOutCountsOfSlots) {
  for (const char* list :
       {"n1:8\nn2:8\n", "n1:8:ifhn=n1-ib\nn2:binding=user:0,\n", "n[1-2]:4", "n1 8\nn2\t8\n",
        "n1:8,n2:8", "# rack\rn1\rn2\r", "\"n1\";\"n2\"", "\x1b[1mn1\x1b[0m\n\x1b[1mn2\x1b[0m\n"}) {
    EXPECT_THAT(Must(ExpandHosts(list)), ElementsAre("n1", "n2")) << list;
  }
  EXPECT_THAT(Must(ExpandHosts("2001:db8::8 192.0.2.1:8")),
              ElementsAre("2001:db8::8", "192.0.2.1"));
  EXPECT_THAT(Must(ExpandHosts("0,1")), ElementsAre("0", "1"));
}

// The lines of senders 1 and 10 in turn, and one from sender 7, which has no snapshot. In `form`,
// {0} is the sender and {1} the second.
std::string Labelled(const std::string& snapshot, std::string_view form) {
  std::string text = "Welcome\n";
  int second = 0;
  const auto add = [&](int sender, std::string_view line) {
    text += fmt::format(fmt::runtime(form), sender, ++second % 60) + std::string(line) + "\n";
  };
  for (const std::string_view line : Split(Trim(snapshot), '\n')) {
    add(1, line);
    if (second == 5) add(7, "not found");
    add(10, line);
  }
  return text;
}

TEST(LabelTest, AnyPrefixSortsTheLines) {
  const Host host = Rails(1);
  const std::pair<const char*, const char*> forms[] = {
      {"n{0}: ", "n{}"},
      {"n{0}\t", "n{}"},
      {"n{0} ", "n{}"},
      {"{0:3}: ", "{}"},
      {"[{0}] ", "{}"},
      {"{0}> ", "{}"},
      {"[1,{0}]<stdout>:", "1,{}"},
      {"[rank{0}]:", "rank{}"},
      {"web-{0}  | ", "web-{}"},
      {"(task pid={0}) ", "task pid={}"},
      {"\x1b[94mn{0}: \x1b[0m", "n{}"},
      {"\x1b]0;title\a\x1b(B\x1b[mn{0}: ", "n{}"},
      {"[pod/p{0}/main] 2026-01-02T03:04:{1:02}.{1}Z ", "pod/p{}/main"},
      {"[03:04:{1:02}] n{0}: ", "n{}"},
      {"fd00:10:20:30::{0}: ", "fd00:10:20:30::{}"}};
  for (const auto& [form, label] : forms) {
    SCOPED_TRACE(form);
    const cli::SnapshotStream stream =
        Must(cli::SplitSnapshots(Labelled(WriteSnapshot(host), form), "all"));
    ASSERT_EQ(stream.snapshots.size(), 2U);
    EXPECT_EQ(stream.snapshots[1].label, fmt::format(fmt::runtime(label), 10));
    for (const cli::SnapshotText& each : stream.snapshots)
      EXPECT_TRUE(Must(ReadSnapshot(each.json, "")) == Must(ReadSnapshot(WriteSnapshot(host), "")));
    ASSERT_EQ(stream.strays.size(), 1U);
    EXPECT_EQ(stream.strays[0].label, fmt::format(fmt::runtime(label), 7));
  }
}

TEST(LabelTest, ATimeWithinASnapshotIsKept) {
  Host host;
  host.kernel = "built 03:04:05";
  const cli::SnapshotStream stream =
      Must(cli::SplitSnapshots(Labelled(WriteSnapshot(host), "n{0}: "), "all"));
  EXPECT_EQ(Must(ReadSnapshot(stream.snapshots.at(0).json, "")).kernel, host.kernel);
}

}  // namespace
}  // namespace portcap::compare
