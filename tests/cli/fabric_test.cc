// The reading commands, on a fabric's hosts.

#include <fmt/core.h>

#include "portcap/tests/cli/run_portcap.h"

namespace portcap {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

TEST(FabricTest, RoutesEveryRowOfTheBuiltinTableBothWays) {
  struct Row {
    std::string a;
    std::string b;
    std::string_view path;
  };
  const Row rows[] = {
      {"192.0.2.1", "192.0.2.2", R"({"port": "mixed0/1", "protocol": "infiniband", "netdev": "ib0",
          "family": "inet", "gid_index": 0, "gid_type": "ib", "pkey": "0xffff", "pkey_index": 0,
          "full_member": true, "arp_type": "infiniband", "warnings": []})"},
      {"192.0.2.129", "192.0.2.130", R"({"port": "mixed0/1", "netdev": "ib0.8001", "pkey": "0x8001",
          "pkey_index": 1, "full_member": true, "arp_type": "infiniband", "warnings": []})"},
      {"198.51.100.1", "198.51.100.2", R"({"port": "mixed0/2", "protocol": "roce", "gid_index": 3,
          "gid_type": "roce_v2", "pkey": "0xffff", "arp_type": "ether", "warnings": []})"},
      {"2001:db8::1", "2001:db8::2", R"({"port": "mixed0/2", "family": "inet6", "gid_index": 5,
          "gid_type": "roce_v2", "pkey": "0xffff", "arp_type": "ether", "warnings": []})"},
      {"203.0.113.1", "203.0.113.2", R"({"port": "iwarp0/1", "protocol": "iwarp", "pkey": null,
          "gid_type": "iwarp", "arp_type": "ether", "warnings": []})"},
  };
  for (const auto& [a, b, path] : rows) {
    for (const auto& [host, from, to] : {std::tuple("a", a, b), std::tuple("b", b, a)}) {
      SCOPED_TRACE(to);
      const Document route = PortcapJson({"route", to, "--fabric", "builtin", "--host", host});
      ExpectKeys(route, path);
      EXPECT_EQ(route.at("source"), from);
    }
  }
}

TEST(FabricTest, TakesOptionsBeforeTheCommand) {
  const Document ports = PortcapJson({"--fabric", "builtin", "--host", "b", "ports"}).at("ports");
  ASSERT_EQ(ports.size(), 3U);
  ExpectKeys(ports[1], R"({"name": "mixed0/1", "lid": 3, "state": "active", "unknown": {}})");
}

TEST(FabricTest, PicksTheHostByOptionThenVariableThenOrder) {
  const auto run = [](std::string_view variable, std::string_view option) {
    return Shell(
        fmt::format(R"(PORTCAP_HOST={} "$0" snapshot --fabric builtin {})", variable, option));
  };
  EXPECT_EQ(Document::parse(run("", "").output).at("host"), "a");
  EXPECT_EQ(Document::parse(run("b", "").output).at("host"), "b");
  EXPECT_EQ(Document::parse(run("c", "--host b").output).at("host"), "b");
  const ProcessResult unknown = run("c", "");
  EXPECT_EQ(unknown.status, 2);
  EXPECT_THAT(unknown.errors, HasSubstr("\"c\", which PORTCAP_HOST asks for\nremedy: use a or b"));
}

TEST(FabricTest, ReadsStandardInput) {
  const std::string script = R"(printf %s "$1" | "$0" --fabric -)";
  const ProcessResult bare = Shell(script, "format = 1\nhost = [{name = 'a'}]");
  EXPECT_EQ(bare.status, 0);
  EXPECT_THAT(bare.errors, HasSubstr("[[host.port]]"));
  const ProcessResult bad = Shell(script, "format = 1\nhots = 1");
  EXPECT_EQ(bad.status, 2);
  EXPECT_THAT(bad.errors, StartsWith("portcap: standard input:2: \"hots\""));
}

TEST(FabricTest, RefusesBadUsageAndBadFiles) {
  ExpectFailure({"--host", "a"}, 2, "invalid_argument", "--host requires --fabric");
  ExpectFailure({"--fabric", "builtin", "--snapshot", kSnapshot}, 2, "invalid_argument",
                "excludes");
  ExpectFailure({"--fabric", "builtin", "--sysroot", "/"}, 2, "invalid_argument", "excludes");
  ExpectFailure({"--fabric", "builtin", "--host", "c"}, 2, "invalid_argument",
                "no host named \"c\"");
  ExpectFailure({"--fabric", "absent\x1b.toml"}, 2, "invalid_file", "absent\\x1b.toml");
  ExpectFailure({"--fabric", kSnapshot}, 2, "invalid_file", ":1: this is not TOML");
}

}  // namespace
}  // namespace portcap
