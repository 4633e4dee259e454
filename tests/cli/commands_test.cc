// route, snapshot, and the command line itself.

#include <sys/socket.h>

#include "portcap/base/blocking_io.h"
#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/tests/cli/run_portcap.h"

namespace portcap {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

Arguments Route(Arguments arguments) {
  arguments.insert(arguments.begin(), {"route", "--snapshot", kSnapshot});
  return arguments;
}

TEST(RouteTest, KeepsTheJsonContract) {
  const std::pair<Arguments, std::string_view> cases[] = {
      {{"192.0.2.2"}, R"({"port": "mixed0/1", "netdev": "ib0", "pkey": "0xffff", "pkey_index": 0,
          "full_member": true})"},
      {{"192.0.2.130"}, R"({"port": "mixed0/1", "protocol": "infiniband", "netdev": "ib0.8002",
          "source": "192.0.2.129", "family": "inet", "gid": "fe80::200:c0ff:ee00:1",
          "gid_index": 0, "gid_type": "ib", "pkey": "0x8002", "pkey_index": 3,
          "full_member": false, "arp_type": "infiniband"})"},
      {{"198.51.100.9"}, R"({"port": "mixed0/2", "protocol": "roce", "netdev": "e0",
          "source": "198.51.100.1", "gid": "::ffff:198.51.100.1", "gid_index": 3,
          "gid_type": "roce_v2", "pkey": "0xffff", "arp_type": "ether"})"},
      {{"198.51.100.9", "--from", "198.51.100.2"},
       R"({"port": "rxe0/1", "netdev": "e1", "source": "198.51.100.2", "gid_index": 2})"},
      {{"198.51.100.130"}, R"({"port": "rxe0/1", "netdev": "e1.100", "gid_index": 3})"},
      {{"2001:db8:1::9"}, R"({"port": "mixed0/2", "source": "2001:db8::1", "family": "inet6",
          "gateway": "2001:db8::fe", "gid_index": 5})"},
      {{"fe80::9%e1.100"}, R"({"port": "rxe0/1", "netdev": "e1.100", "gid_index": 1})"},
      {{"203.0.113.2"}, R"({"port": "siw0/1", "protocol": "iwarp", "gid_type": "iwarp",
          "pkey": null, "pkey_index": null, "full_member": null, "arp_type": "ether"})"},
      {{"ib:fe80::200:c0ff:ee00:9%0x8001"}, R"({"port": "mixed0/1", "family": "ib",
          "source": "fe80::200:c0ff:ee00:1", "pkey": "0x8001", "pkey_index": 1})"},
  };
  for (const auto& [arguments, expected] : cases) {
    SCOPED_TRACE(ShellJoin(arguments));
    ExpectKeys(PortcapJson(Route(arguments)), expected);
  }
}

TEST(RouteTest, GivesAReasonForEachPortAndGidThatLost) {
  const Document route = PortcapJson(Route({"198.51.100.130"}));
  std::vector<std::string> losers;
  for (const Document& loser : route.at("rejected")) {
    losers.push_back(loser.at("port").get<std::string>() + " " + loser.at("gid_index").dump());
    EXPECT_NE(loser.at("reason").get<std::string>(), "");
  }
  EXPECT_THAT(losers, ElementsAre("mixed0/1 null", "mixed0/2 null", "rxe0/1 0", "rxe0/1 1",
                                  "rxe0/1 2", "siw0/1 null"));
}

TEST(RouteTest, ShowsThePathItsWarningsAndTheLosers) {
  const ProcessResult run = Portcap(Route({"192.0.2.130"}));
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.errors, "");
  for (const char* line : {"^192.0.2.130 by mixed0/1 \\(InfiniBand\\)\n", "netdev +ib0.8002\n",
                           "pkey +0x8002 \\(index 3, limited member\\)\n", "warning +mixed0/1 ",
                           "not chosen\n +mixed0/2 "}) {
    EXPECT_THAT(run.output, ContainsRegex(line));
  }
}

TEST(RouteTest, NoPathIsTheAnswerNo) {
  ExpectFailure(Route({"203.0.113.250"}), 1, "no_route", "203.0.113.250");
  ExpectFailure(Route({"203.0.113.130"}), 1, "no_rdma_port", "mgmt0");
  ExpectFailure(Route({"192.0.2.2", "--from", "192.0.2.77"}), 1, "address_not_local", "192.0.2.77");
  ExpectFailure(Route({"ib:::ffff:198.51.100.9"}), 1, "unsupported", "AF_IB");
  EXPECT_EQ(PortcapJson(Route({"203.0.113.130"}), 1).at("rejected").size(), 4U);
}

TEST(RouteTest, ADownPortIsTheAnswerNoButIsStillNamed) {
  const ProcessResult run = Shell(
      R"(sed 's/"active"/"down"/' "$1" | "$0" route 203.0.113.2 --snapshot - --json)", kSnapshot);
  EXPECT_EQ(run.status, 1);
  const Document route = Document::parse(run.output);
  ExpectKeys(route, R"({"port": "siw0/1"})");
  ExpectKeys(route.at("error"), R"({"code": "port_down"})");
}

class SnapshotTest : public testing::Test {
 protected:
  std::string At(std::string_view name) const { return directory_.path() / name; }
  std::vector<std::string> Names() const { return Must(ListDirectory(directory_.path())); }

  std::string Save(std::string_view contents) const {
    Must(ReplaceFile(At("a.json"), contents));
    return At("a.json");
  }

  std::string Replacing(std::string_view from, std::string_view to) const {
    std::string text = stored;
    return text.replace(text.find(from), from.size(), to);
  }

  const std::string stored = Must(ReadFile(kSnapshot));
  const std::string rewritten = Portcap({"snapshot", "--snapshot", kSnapshot}).output;

 private:
  const TemporaryDirectory directory_ = Must(TemporaryDirectory::Create());
};

TEST_F(SnapshotTest, LosesNothingOfAStoredOne) {
  const Document changes = Document::diff(Document::parse(stored), Document::parse(rewritten));
  for (const Document& change : changes) EXPECT_EQ(change.at("op"), "add") << change;
}

TEST_F(SnapshotTest, OfTheLiveHostReadsBackUnchanged) {
  const ProcessResult run = Portcap({"snapshot", "-o", At("live.json")});
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.output + run.errors, "");
  EXPECT_EQ(Portcap({"snapshot", "--snapshot", At("live.json")}).output,
            Must(ReadFile(At("live.json"))));
  EXPECT_THAT(Names(), ElementsAre("live.json"));
}

TEST_F(SnapshotTest, IsReadFromAStandardInputThatIsASocket) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), 0);
  const Fd theirs(ends[0]);
  const Fd ours(ends[1]);
  Must(WriteAll(ours.get(), stored, "the socket"));
  shutdown(ours.get(), SHUT_WR);
  const std::string script = R"("$0" snapshot --snapshot - <&)" + std::to_string(theirs.get());
  const ProcessResult run =
      Must(RunProcess({.argv = {"bash", "-c", script, kProgram}, .shared_fds = {theirs.get()}},
                      std::chrono::seconds(30)));
  EXPECT_EQ(run.output, rewritten);
}

TEST_F(SnapshotTest, SurvivesEditorsAndLaterKeys) {
  std::string crlf;
  for (const char c : stored) crlf += c == '\n' ? std::string("\r\n") : std::string(1, c);
  for (const std::string& text : {crlf, "\xef\xbb\xbf" + stored, Document::parse(stored).dump(),
                                  Replacing(R"("host":)", R"("later": [1], "host":)")}) {
    const ProcessResult run = Portcap({"snapshot", "--snapshot", Save(text)});
    EXPECT_EQ(run.errors, "");
    EXPECT_TRUE(run.output == rewritten) << text.substr(0, 80);
  }
}

TEST_F(SnapshotTest, ADamagedOrForeignOneIsBadInput) {
  std::string utf16;
  for (const char c : stored) utf16 += {c, '\0'};
  const std::pair<std::string, std::string> cases[] = {
      {"", "empty"},
      {stored.substr(0, stored.size() / 2), "cut short"},
      {"Welcome to node-a\n", "line 1 is not valid JSON"},
      {utf16, "UTF-16"},
      {Portcap({"--json", "--snapshot", kSnapshot}).output, "is not a portcap snapshot"},
      {Replacing(R"("schema": 1)", R"("schema": 99)"), "schema 99"},
      {Replacing(R"("0x8001")", R"("\u001b[2J")"), ".ports[0].pkeys[1].value"},
      {Replacing(R"("port": 2)", R"("port": 1)"), "mixed0/1 twice"},
  };
  for (const auto& [text, words] : cases) {
    ExpectFailure({"--snapshot", Save(text)}, 2, "invalid_file", words);
  }
  ExpectFailure({"--snapshot", At("absent")}, 2, "invalid_file", At("absent"));
  ExpectFailure({"--snapshot", At("")}, 2, "invalid_file", "Is a directory");
  ExpectFailure({"--snapshot", "-"}, 2, "invalid_file", "standard input");
}

TEST_F(SnapshotTest, AFailureLeavesTheOldFileAndNoLitter) {
  const std::string file = Save("old");
  const ProcessResult run =
      Shell(std::string(R"(ulimit -f 1; "$0" snapshot -o "$1" --snapshot )") + kSnapshot, file);
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.errors, HasSubstr("cannot write " + file));
  ExpectFailure({"snapshot", "-o", file, "--sysroot", At("absent")}, 2, "invalid_file", "absent");
  EXPECT_EQ(Must(ReadFile(file)), "old");
  EXPECT_THAT(Names(), ElementsAre("a.json"));
}

TEST_F(SnapshotTest, AnOutputThatCannotBeAFileIsBadUsage) {
  for (const std::string& path : {At("absent/a.json"), At("")}) {
    ExpectFailure({"snapshot", "--snapshot", kSnapshot, "-o", path}, 2, "invalid_argument", path);
  }
}

TEST(CommandLineTest, AFullDiskIsNeverASuccess) {
  for (const std::string command :
       {"ports", "ports -v", "ports --json", "route 192.0.2.2", "route 192.0.2.2 --json",
        "snapshot", "snapshot -o /dev/full"}) {
    const ProcessResult run =
        Shell(R"("$0" )" + command + R"( --snapshot "$1" >/dev/full)", kSnapshot);
    EXPECT_EQ(run.status, 1) << command;
    EXPECT_THAT(run.errors, HasSubstr("No space left on device")) << command;
  }
}

TEST(CommandLineTest, HelpHasExamplesAndFitsTheScreen) {
  for (const std::string command : {"", "ports", "route", "snapshot", "ping", "sim", "sim ctl",
                                    "doctor", "env", "decode", "watch", "compare"}) {
    const ProcessResult run = Shell(R"("$0" $1 --help)", command);
    EXPECT_EQ(run.status, 0);
    EXPECT_EQ(run.errors, "");
    EXPECT_THAT(run.output, HasSubstr("Examples:\n  portcap " + command));
    for (const std::string_view line : Split(run.output, '\n'))
      EXPECT_LE(line.size(), 100U) << line;
  }
}

TEST(DemoTest, ConnectsOverEachFabricAndFailsOver) {
  const ProcessResult run = Portcap({"demo"});
  ASSERT_EQ(run.status, 0) << run.errors;
  for (const char* row :
       {"192.0.2.2 +mixed0/1 +InfiniBand +pkey 0xffff", "192.0.2.130 .* 0x8001",
        "198.51.100.2 +mixed0/2 +RoCE", "203.0.113.2 +iwarp0/1 +iWARP", "all ports up +mixed0/1",
        "mixed0/1 down +mixed0/2", "mixed0 removed +iwarp0/1"}) {
    EXPECT_THAT(run.output, testing::ContainsRegex(row));
  }
  EXPECT_THAT(Portcap({"demo", "--json"}).output, testing::HasSubstr(R"("protocol": "iwarp")"));
}

TEST(CommandLineTest, PrintsItsVersion) {
  const ProcessResult run = Portcap({"--version"});
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.output, testing::MatchesRegex("portcap [0-9]+\\.[0-9]+\\.[0-9]+\n"));
}

TEST(CommandLineTest, BadUsageNamesTheMistake) {
  const std::pair<Arguments, std::string> cases[] = {
      {{"--frobnicate"}, "--frobnicate"},
      {{"rout", "--snapshot", kSnapshot}, "\"rout\" is not a command"},
      {{"--sysroot", "/", "--snapshot", kSnapshot}, "excludes"},
      {{"--timeout", "0"}, "--timeout"},
      {{"--timeout", "soon"}, "soon"},
      {{"route"}, "DEST"},
      {Route({"192.0.2.256"}), "192.0.2.256"},
      {Route({"192.0.2.0/24"}), "192.0.2.0/24"},
      {Route({"fe80::9%eth9"}), "eth9"},
      {Route({"192.0.2.2", "--from", "2001:db8::1"}), "2001:db8::1"},
      {{"snapshot", "extra"}, "extra"},
      {{"ping"}, "ADDRESS"},
      {{"ping", "127.0.0.1"}, "port"},
      {{"ping", "127.0.0.1:65536"}, "65536"},
      {{"ping", ":7471"}, ":7471"},
      {{"ping", "127.0.0.1:7471", "-c", "0"}, "--count"},
      {{"ping", "127.0.0.1:7471", "--once"}, "--listen"},
      {{"ping", "--listen", "127.0.0.1:7471", "-c", "1"}, "excludes"},
  };
  for (const auto& [arguments, words] : cases) {
    ExpectFailure(arguments, 2, "invalid_argument", words);
  }
}

}  // namespace
}  // namespace portcap
