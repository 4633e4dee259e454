// The real program, between the two hosts of `portcap sim`.

#include "portcap/base/file.h"
#include "portcap/base/json.h"
#include "portcap/base/testing.h"
#include "portcap/base/text.h"
#include "portcap/tests/cli/run_portcap.h"

namespace portcap::ping {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

// The output is the client's alone. The server is at 192.0.2.1 and its kin.
ProcessResult Pair(const std::string& server, const std::string& client) {
  return RunToEnd({"env", "PORTCAP_PING_TOKEN=secret", kProgram, "sim", "--server",
                   "tools/portcap ping -l :7471 >&2 " + server, "--client",
                   "tools/portcap ping --timeout 20s " + client + "; echo status $? >&2"});
}

// A server whose home is $dir/server and whose stderr is $dir/log. In `client`, `call` pings it.
ProcessResult WithHomes(const TemporaryDirectory& directory, const std::string& client) {
  return RunToEnd({"env", "-u", "XDG_CONFIG_HOME", "dir=" + directory.path().native(), kProgram,
                   "sim", "--server",
                   "HOME=$dir/server tools/portcap ping -l :7471 -m --once >$dir/log 2>&1",
                   "--client",
                   "until grep -q listening $dir/log; do sleep 0.01; done; "
                   "call() { env \"$@\" tools/portcap ping 192.0.2.1:7471 -m; echo status $?; }; " +
                       client});
}

template <typename T>
T At(const ProcessResult& run, std::string_view outer, std::string_view inner) {
  T value{};
  Must(ReadJson(run.output, run.output + run.errors, "",
                [&](Json& json) { json.Member(outer, [&] { json.Field(inner, value); }); }));
  return value;
}

TEST(CommandTest, TheAddressPicksThePortAndTheGid) {
  const ProcessResult run =
      Pair("--manual --once -s 9000", "[2001:db8::1]:7471 -m --tos 0x6a -s 1 --json");
  EXPECT_EQ(At<std::string>(run, "client", "gid"), "2001:db8::2");
  EXPECT_EQ(At<std::string>(run, "server", "gid_type"), "roce_v2");
  EXPECT_EQ(At<int>(run, "server", "tos"), 106);
  EXPECT_EQ(At<int>(run, "client", "size"), 1);
  EXPECT_EQ(At<int>(run, "server", "size"), 9000);
  EXPECT_GT(At<double>(run, "read_us", "median"), 0);
  EXPECT_THAT(run.errors, HasSubstr("from mixed0/2 to mixed0/2: verified"));
  EXPECT_THAT(run.errors, HasSubstr("status 0"));
}

TEST(CommandTest, ShowsBothEnds) {
  const ProcessResult run =
      Pair("--manual --once", "-d MIXED0:1 198.51.100.1:7471 --manual --pkey 8001");
  EXPECT_THAT(run.output, ContainsRegex("pkey +0x8001 .index 1. +0x8001 .index 1."));
  EXPECT_THAT(run.output, HasSubstr("3 rounds verified"));
}

TEST(CommandTest, SweepsAndSaysNoIfAnyPairFails) {
  const ProcessResult good = Pair("--sweep --once", "192.0.2.1:7471 --sweep");
  EXPECT_THAT(good.output, HasSubstr("3 of 3 pairs passed"));
  EXPECT_THAT(good.errors, HasSubstr("status 0"));

  const ProcessResult bad =
      Pair("--manual --once", "192.0.2.1:7471 --sweep --peer-gid-index 3 --json");
  EXPECT_THAT(bad.output, ContainsRegex("\"passed\": 2,\n *\"failed\": 1"));
  EXPECT_THAT(bad.output, HasSubstr("GID index 3 of the server's mixed0/1 is empty"));
  EXPECT_THAT(bad.errors, HasSubstr("status 1"));
}

TEST(CommandTest, ASharedHomeNeedsNoTokenAndKeepsItsOwnPrivate) {
  const auto directory = Must(TemporaryDirectory::Create());
  EXPECT_THAT(WithHomes(directory, "call HOME=$dir/server").output, HasSubstr("status 0"));
  const std::filesystem::path file = directory.path() / "server/.config/portcap/ping-token";
  EXPECT_EQ(std::filesystem::status(file).permissions(), std::filesystem::perms(0600));
  EXPECT_THAT(Must(ListDirectory(file.parent_path())), testing::ElementsAre("ping-token"));
  EXPECT_THAT(Must(ReadFile(directory.path() / "log")),
              testing::Not(HasSubstr(std::string(Trim(Must(ReadFile(file)))))));
}

TEST(CommandTest, AnyOtherClientNeedsTheTokenThatTheServerPrints) {
  const auto directory = Must(TemporaryDirectory::Create());
  const ProcessResult run = WithHomes(
      directory, "call HOME=$dir/client; call $(grep -om1 'PORTCAP_PING_TOKEN=.*' $dir/log)");
  EXPECT_THAT(run.output, ContainsRegex("^status 1\n.*3 rounds verified.*status 0\n"));
  EXPECT_THAT(run.errors, ContainsRegex("does not have its token\nremedy: .*PORTCAP_PING_TOKEN"));
}

TEST(CommandTest, ATokenFileThatOthersCanReadIsNotUsed) {
  const auto directory = Must(TemporaryDirectory::Create());
  const std::filesystem::path file = directory.path() / "server/.config/portcap/ping-token";
  Must(MakeDirectories(file.parent_path()));
  Must(ReplaceFile(file, "known"));
  std::filesystem::permissions(file, std::filesystem::perms(0644));
  const ProcessResult run = WithHomes(
      directory,
      "call PORTCAP_PING_TOKEN=known; call $(grep -om1 'PORTCAP_PING_TOKEN=.*' $dir/log)");
  EXPECT_THAT(run.output, ContainsRegex("^status 1\n.*status 0\n"));
  EXPECT_THAT(Must(ReadFile(directory.path() / "log")), HasSubstr("is open to other users"));
}

TEST(CommandTest, PointsOutTheOtherMode) {
  EXPECT_THAT(Pair("--once", "192.0.2.1:7471 --manual; tools/portcap ping 192.0.2.1:7471").errors,
              HasSubstr("without --manual, a server hears only rdma_cm"));
  EXPECT_THAT(Pair("--once -m", "192.0.2.1:7471; tools/portcap ping 192.0.2.1:7471 -m").errors,
              HasSubstr("If the server has --manual"));
}

TEST(CommandTest, RefusesBadUsage) {
  const std::pair<const char*, const char*> cases[] = {
      {"127.0.0.1:1 -x 3", "add --manual"},
      {"-l 127.0.0.1:0 -s 9", "excludes --size"},
      {"127.0.0.1:1 -m -x 256", "from 0 to 255"},
      {"127.0.0.1:1 -m --tos -1", "from 0 to 255"},
      {"127.0.0.1:1 -m --mtu 1500", "2048 or 4096"},
      {"127.0.0.1:1 -m --pkey 0x8000", "a pkey such as"},
      {"127.0.0.1:1 -m --pkey 1 --pkey-index 1", "excludes"},
      {"127.0.0.1:1 --sweep --from 192.0.2.1", "excludes"},
      {"127.0.0.1:1 -m -d mixed0,mlx5_9", "\"mlx5_9\" is not an RDMA device"},
      {"-l 127.0.0.1:0 -m -d mlx5_9", "\"mlx5_9\" is not an RDMA device"},
      {"[ib:fe80::1]:1 -m", "is no IP address"},
  };
  for (const auto& [arguments, words] : cases) {
    std::vector<std::string> command{"sim", "--", "tools/portcap", "ping"};
    for (const std::string_view word : Split(arguments, ' ')) command.emplace_back(word);
    const ProcessResult run = Portcap(command);
    EXPECT_EQ(run.status, 2) << arguments;
    EXPECT_THAT(run.errors, HasSubstr(words));
  }
}

}  // namespace
}  // namespace portcap::ping
